// Gathering a vote from each process of one job. All make the calls in one order, from any thread.
#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "runtime/process/cluster.hpp"

namespace rondo {

/// Throws unless every process has answered.
void check_verdict(const std::vector<Vote>& votes);

/// Sends a tensor of any size to the processes `to`, which are in order. The sender and those call
/// it, with the tensor or the room for it. `scope` is for this one tensor.
[[nodiscard]] Future<void> move_tensor(Cluster& cluster, std::uint64_t scope, std::uint32_t from,
                                       Processes to, Tensor& tensor);

/// One call at a time. With one process, each is over at once.
class VoteExchange {
 public:
  /// `scope` is the same in every process, and sets these apart from all other topics.
  VoteExchange(Cluster& cluster, std::uint64_t scope) : cluster_(cluster), scope_(scope) {}

  [[nodiscard]] bool is_first() const noexcept { return cluster_.spread().process() == 0; }
  [[nodiscard]] bool is_alone() const noexcept { return cluster_.spread().processes() == 1; }

  /// Every process's vote. Payloads may be for process 0 alone.
  [[nodiscard]] Future<std::vector<Vote>> gather(Vote own, bool is_for_first = false);
  /// As `gather`, but a failure is no refusal, so each process's own is heard.
  [[nodiscard]] Future<std::vector<Vote>> confer(const Vote& own) {
    return gather(sealed_vote(own)).then(opened_votes);
  }
  /// Fails in every process with the first failure that any has given.
  [[nodiscard]] Future<void> agree(const Status& own) {
    return gather({.status = own}).then(check_verdict);
  }

  /// Ends the wait for a process that will not come, now and later. Safe from any thread.
  void give_up() noexcept { giving_up_.request_stop(); }

 private:
  Cluster& cluster_;
  std::uint64_t scope_;
  std::uint64_t count_ = 0;
  std::stop_source giving_up_;
};

}  // namespace rondo
