// The carrying out of an instance that spans processes, once all their offers are in. If those hold
// the elements, each process takes the common result from them, or else performs all the steps that
// its members' results depend on. Otherwise the processes vote once more, that they have the
// memory, and then each follows its route.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "collective/remote/offer.hpp"
#include "collective/remote/route.hpp"
#include "collective/staging.hpp"

namespace rondo {

class RemoteExchange final : Flow, Voter {
 public:
  /// At its end it gives itself to `home`.
  RemoteExchange(Assembly& assembly, const CollectiveTuning& tuning,
                 Recycler<RemoteExchange>& home) noexcept
      : assembly_(assembly), tuning_(tuning), home_(home) {}

  /// In the actor. It takes the offers. `local` are the members here, by participant, and
  /// `send_buffer` is what one of them has sent. Gives why they cannot go on, which the caller ends
  /// them with.
  [[nodiscard]] Status open(std::shared_ptr<const Span> span, Votes& offers,
                            std::span<Member* const> local, Tensor send_buffer);
  /// After `open`: what all the processes call the instance.
  [[nodiscard]] std::uint64_t name() const noexcept { return participants_.name(); }
  /// Runs, and then ends the members.
  static void start(std::unique_ptr<RemoteExchange> exchange) noexcept;
  /// Instead of `start`, after a failure.
  static void discard(std::unique_ptr<RemoteExchange> exchange) noexcept;

 private:
  void on_trouble(Topic& /*topic*/) noexcept override {}
  void on_decided(Topic& topic) noexcept override;

  [[nodiscard]] bool is_point_to_point() const noexcept { return !span_->meeting.group; }
  [[nodiscard]] bool has_steps() const noexcept {
    return !is_point_to_point() && arrangement_.algorithm() != nullptr;
  }
  [[nodiscard]] CollectiveTuning fitted_tuning() const noexcept;
  void prepare_offered_steps();
  void take_from_offers() noexcept;
  void write_common_result() noexcept;
  void perform_offered_steps() noexcept;
  /// `prepare_route`, `prepare_send_buffer` and `fetch_inputs` give what must settle before the
  /// route is followed.
  [[nodiscard]] std::optional<Future<void>> prepare_route();
  [[nodiscard]] std::optional<Future<void>> prepare_send_buffer();
  [[nodiscard]] Future<void> fetch_inputs();
  void vote_ready() noexcept;
  void advance() noexcept;
  void finish() noexcept;
  void note(const Future<void>& work) noexcept;
  void end_members() noexcept;

  Assembly& assembly_;
  const CollectiveTuning& tuning_;
  Recycler<RemoteExchange>& home_;

  std::shared_ptr<const Span> span_;
  Votes offers_;
  Participants participants_;
  std::vector<Member*> local_;
  Tensor send_buffer_;
  Arrangement arrangement_;
  LocalAccess access_;
  /// If the offers have the elements: the ranks whose outputs are computed here.
  std::vector<std::size_t> computed_ranks_;

  std::optional<Staging> staging_;
  /// For the copies of results from the stand-ins, while there are any.
  std::shared_ptr<Tally> delivered_;
  Route route_;
  /// The scratch of the last route, if it was short. Calls tend to repeat.
  std::int64_t likely_scratch_ = 0;
  std::size_t next_stage_ = 0;
  /// By process. Empty unless this one has taken its own.
  std::vector<std::uint32_t> tags_;
};

}  // namespace rondo
