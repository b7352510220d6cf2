// One call that a replica makes: a member at the rendezvous, and the state of its future.
#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collective/claims.hpp"
#include "collective/member.hpp"
#include "rondo/future.hpp"
#include "rondo/replica.hpp"
#include "rondo/view.hpp"

namespace rondo {

class Team;

/// A call owns itself from `start` until its future has settled and its callbacks have run.
class Call final : public detail::FutureState<void>, public Member {
 public:
  Call(std::shared_ptr<Team> team, std::size_t rank, std::shared_ptr<Channel> key_channel,
       std::size_t key_participant, const CollectiveCall& what, const CallOptions& options);

  /// The four calls from `read_from` on throw for memory that cannot be used.
  void read_from(const ConstView& view);
  void write_to(const View& view);
  void update_parts(std::span<const View> parts);
  void exchange_lengths(std::span<const std::int64_t> given, std::span<std::int64_t> received);

  /// Makes a receive wait for a send on any of those channels. Call it before it is enrolled.
  void queue_for(std::vector<std::shared_ptr<Channel>> channels, Meeting stand_in);

  /// In the rendezvous, once it is enrolled. It fails if another call in flight has its memory.
  void claim_memory() noexcept;

  /// The caller has entered the team's gate, which the call leaves at its end.
  static Future<void> start(std::shared_ptr<Call> call);

  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  [[nodiscard]] std::optional<Duration> deadlock_after() const noexcept { return deadlock_after_; }
  /// Whether the call is left to end with no help from the other members, and so is in no deadlock.
  [[nodiscard]] bool ends_anyway() const noexcept {
    return (what_.timeout && !deadlock_after_) || is_recalled_;
  }

 private:
  /// The caller's memory as a tensor. A receiver may hold that for longer than the member lasts.
  struct Loan final : Buffer {
    explicit Loan(Call& call) noexcept : Buffer(true), lender(call) {}
    void recycle() noexcept override { lender.let_go(); }
    Call& lender;
    using Buffer::residence_;
  };

  /// Checks the view, and makes the device wait for the stream that writes it.
  void accept(const ConstView& view);
  Tensor lend(Loan& loan, const ConstView& view, const TensorType& type) noexcept;
  void add_claim(const void* data, std::size_t bytes, bool is_written);
  void ask_to_stop();
  static void on_end(Member& member) noexcept;
  void take_send_buffer() noexcept;
  void take_results() noexcept;
  void let_go() noexcept;
  void finish() noexcept;

  std::shared_ptr<Team> team_;
  std::size_t rank_;
  CollectiveCall what_;
  std::optional<Duration> deadlock_after_;
  /// The site, and then the description.
  std::string annotations_;
  std::vector<std::shared_ptr<Channel>> sources_;
  std::vector<Piece> pieces_;
  std::span<std::int64_t> received_;
  boost::container::small_vector<MemoryClaim, 2> claims_;
  bool has_claimed_ = false;
  Loan input_loan_{*this};
  Loan output_loan_{*this};
  /// One until the member has ended, and one for each loan and each cancel under way.
  std::atomic<std::size_t> holds_ = 1;
  std::atomic<bool> is_recalled_ = false;
  Listener* listeners_due_ = nullptr;
  std::shared_ptr<Call> self_;
};

/// A member leaves it when it stops waiting for the others.
using WaitingCalls = boost::intrusive::list<
    Member,
    boost::intrusive::member_hook<Member, decltype(Member::owner_hook), &Member::owner_hook>,
    boost::intrusive::constant_time_size<false>>;

}  // namespace rondo
