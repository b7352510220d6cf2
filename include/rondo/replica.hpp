// One member of a group, as the host's own code sees it: collectives on the caller's memory.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "rondo/collective.hpp"
#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/future.hpp"
#include "rondo/view.hpp"

namespace rondo {

class Team;

struct CallOptions {
  /// Who takes part, if not the replica's own group. Ranks in the call are ranks in this group.
  std::optional<Group> group{};
  /// For an all-reduce.
  AlgorithmChoice algorithm = AlgorithmChoice::automatic;
  /// How long this member waits for the others, before all fail with `deadline_exceeded`.
  std::optional<std::chrono::duration<double>> timeout{};
  /// Where the host made the call, as `train.py:14`. Messages show it. The text is copied.
  std::string_view site{};
  /// What else the members must agree on, in the host's own words, as `gather to rank 1`. If two
  /// differ, all fail with a message that shows both. It is copied.
  std::string_view description{};
  /// For an attached thread: how long it must be blocked on this call before that can be part of a
  /// deadlock, in place of `stall_after`. Timed waits that follow each other then count as one.
  /// Give it only if no thread that has yet to make a call could end the wait later than that.
  std::optional<std::chrono::duration<double>> deadlock_after{};
};

/// From `Runtime::replicate` or `Runtime::attach`.
///
/// Each call returns within microseconds. A member's n-th call with a key meets the others' n-th
/// with that key, so many may be in flight, in any order. Every failure comes through the future,
/// misuse too, and reaches all the members.
///
/// Rondo works in place: leave the memory alone until the future has settled. That happens only
/// when no peer can still touch it, and dropping the future cancels the call and waits for that.
/// After a failure the elements of an output are unspecified. A call is refused if it would write
/// what another call in flight reads or writes, or read what another writes.
///
/// The calls are for the replica's own code, and for callbacks on the futures that they give.
class RONDO_API Replica {
 public:
  Replica(Replica&& other) noexcept;
  Replica& operator=(Replica&&) = delete;
  /// Detaches a thread. If an exception is unwinding it, that is an `abort`.
  ~Replica();

  [[nodiscard]] const Group& group() const noexcept { return group_; }
  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  [[nodiscard]] std::size_t ranks() const noexcept { return group_.size(); }
  [[nodiscard]] Device device() const noexcept { return group_[rank_]; }

  /// Every member gets the reduction of all members' elements.
  Future<void> all_reduce(std::string_view key, const View& data, Reduce reduce = Reduce::sum,
                          const CallOptions& options = {});
  Future<void> all_reduce(std::string_view key, const ConstView& input, const View& output,
                          Reduce reduce = Reduce::sum, const CallOptions& options = {});
  /// Reduces all the parts in place, as one instance. The parts share a dtype, and all members give
  /// the same sizes in one order.
  Future<void> all_reduce(std::string_view key, const std::vector<View>& parts,
                          Reduce reduce = Reduce::sum, const CallOptions& options = {});
  Future<void> all_reduce(std::string_view key, std::initializer_list<View> parts,
                          Reduce reduce = Reduce::sum, const CallOptions& options = {}) {
    return all_reduce(key, std::vector(parts), reduce, options);
  }

  /// Every member gets the elements of the one whose rank is `root`.
  Future<void> broadcast(std::string_view key, const View& data, std::size_t root,
                         const CallOptions& options = {});

  /// `output` gets all the inputs, joined along axis 0 in rank order. Their lengths may differ, and
  /// an input may lie at its own place in the output.
  Future<void> all_gather(std::string_view key, const ConstView& input, const View& output,
                          const CallOptions& options = {});

  /// `output` gets this rank's part of the reduction. Of R rows, the first R mod N of the N ranks
  /// get one more than the others.
  Future<void> reduce_scatter(std::string_view key, const ConstView& input, const View& output,
                              Reduce reduce = Reduce::sum, const CallOptions& options = {});

  /// `output` gets this rank's part of each input, joined. Inputs are cut as for `reduce_scatter`.
  Future<void> all_to_all(std::string_view key, const ConstView& input, const View& output,
                          const CallOptions& options = {});
  /// `lengths` gives the rows for each rank, and `received` gets the rows from each. The output may
  /// have room to spare.
  Future<void> all_to_all(std::string_view key, const ConstView& input,
                          std::span<const std::int64_t> lengths, const View& output,
                          std::span<std::int64_t> received, const CallOptions& options = {});

  /// `output` gets the input of the rank that is `offset` less; past an end, and without `wrap`,
  /// zeros.
  Future<void> shift(std::string_view key, const ConstView& input, const View& output,
                     std::int64_t offset = 1, bool wrap = true, const CallOptions& options = {});

  Future<void> barrier(std::string_view key, const CallOptions& options = {});

  /// Lets members leave, as when they have run out of data. All call it. Those that stay get the
  /// group of those that stay, for the `CallOptions` of their further calls. One that leaves gets
  /// nothing, and may then return, detach or end its runtime.
  Future<std::optional<Group>> stay_if(std::string_view key, bool stays,
                                       const CallOptions& options = {});

  /// A send settles once it has been received, so two members that exchange must each start both
  /// calls before they wait.
  Future<void> send(std::string_view key, const ConstView& data, std::size_t to,
                    const CallOptions& options = {});
  Future<void> receive(std::string_view key, const View& data, std::size_t from,
                       const CallOptions& options = {});
  /// Takes the next send with that key from whichever member has made one, and gives its rank.
  /// Receives with one key get their sends in the order in which they were called.
  Future<std::size_t> receive_any(std::string_view key, const View& data,
                                  const CallOptions& options = {});

  /// Fails the pending and later calls of all the members with `cause`, as a throw from a replica
  /// does. Attached threads that have had it may attach again, and then count their keys afresh.
  void abort(const Status& cause);

  /// Lets the other replicas on this thread run. They otherwise do so only while this one waits.
  void yield();

 private:
  friend class Team;
  Replica(std::shared_ptr<Team> team, std::size_t rank) noexcept;

  std::shared_ptr<Team> team_;
  Group group_;
  std::size_t rank_;
  int exceptions_at_start_;
};

}  // namespace rondo
