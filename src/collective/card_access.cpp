#include "collective/card_access.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "gpu/gpus.hpp"
#include "gpu/tally.hpp"

namespace rondo {
namespace {

class CardAccess final : public QueuedAccess {
 public:
  CardAccess(std::span<Member* const> members, const Algorithm& algorithm)
      : members_(members),
        dtype_(members[0]->output.dtype()),
        order_(algorithm.order),
        ends_(members.size()) {
    if ((dtype_ != DType::f16 && dtype_ != DType::bf16) || !algorithm.uses_partials) return;
    for (Member* member : members)
      member->wide_partial = member->allocate({DType::f32, member->output.shape()});
  }

  // A step may touch any member's memory. Going through one stream keeps the waits linear.
  Future<void> begin() noexcept override {
    Tally queued;
    try {
      members_[0]->gpu->all().completions().check();
      for (const Member* member : members_) {
        // Memory that has just been allocated may be in use by kernels queued since the input's.
        const bool is_in_place =
            member->output.data() == member->input.data() && !member->wide_partial;
        if (member->input_ready.handle() != nullptr && member->is_input_free && is_in_place) {
          stream(0).wait(member->input_ready);
        } else {
          const Gpu::Exclusive between_segments(*member->gpu);
          stream(0).follow(member->gpu->compute());
        }
      }
      const Event all_ready = stream(0).record();
      for (std::size_t rank = 1; rank < members_.size(); ++rank) stream(rank).wait(all_ready);
    } catch (...) {
      queued.note(caught_status());
    }
    return queued.future();
  }

  void perform(std::size_t rank, std::int64_t index, const Step& step) override {
    try {
      if (tally_->has_failed()) return;
      if (step.after > 0) stream(rank).wait(end_of_steps(step.peer, step.after));
      members_[rank]->for_each_run(
          step.from, 0, step.count,
          [&](std::int64_t begin, std::int64_t end) { queue(rank, step, begin, end - begin); });
      Event ended = stream(rank).record();
      const std::lock_guard lock(mutex_);
      ends_[rank].emplace(index, std::move(ended));
    } catch (...) {
      tally_->note(caught_status());
    }
  }

  Future<void> finish(bool /*has_begun*/) noexcept override {
    const std::shared_ptr<Tally> tally = std::move(tally_);
    try {
      if (!tally->has_failed() && std::ranges::all_of(members_, may_end_in_stream)) {
        hold_back_compute();
        return tally->future();
      }
    } catch (...) {
      tally->note(caught_status());
    }
    for (std::size_t rank = 0; rank < members_.size(); ++rank) {
      if (ends_[rank].empty() && !tally->has_failed()) continue;
      members_[rank]->gpu->all().completions().after(
          stream(rank), [tally](const Status& outcome) { tally->note(outcome); });
    }
    return tally->future();
  }

 private:
  static bool may_end_in_stream(const Member* member) {
    // If its card failed, a lender would hear of that while another still read its memory.
    return member->input_ready.handle() != nullptr && !Buffer::is_borrowed(member->input) &&
           member->output.bytes() <= member->gpu->all().tuning().in_stream_bytes;
  }

  void hold_back_compute() {
    for (std::size_t rank = 1; rank < members_.size(); ++rank) {
      if (!ends_[rank].empty()) stream(0).wait(ends_[rank].rbegin()->second);
    }
    const Event all_ended = stream(0).record();
    for (const Member* member : members_) {
      const Gpu::Exclusive between_segments(*member->gpu);
      member->gpu->compute().wait(all_ended);
    }
  }

  [[nodiscard]] Stream& stream(std::size_t rank) const {
    return members_[rank]->gpu->collectives();
  }

  // The peer has queued the step that is waited for, or else a later one.
  const Event& end_of_steps(std::size_t peer, std::int64_t steps) {
    const std::lock_guard lock(mutex_);
    return ends_[peer].lower_bound(steps - 1)->second;
  }

  [[nodiscard]] bool is_wide(Area area) const {
    return area == Area::partial && members_[0]->wide_partial;
  }

  void queue(std::size_t rank, const Step& step, std::int64_t done, std::int64_t count) {
    const std::size_t bytes = static_cast<std::size_t>(count) * size_of(dtype_);
    std::byte* const to = members_[rank]->address(step.target, step.to + done);
    if (step.action == Step::Action::zero) return stream(rank).zero(to, bytes);
    if (step.action != Step::Action::copy)
      return stream(rank).launch(combination(rank, step, done, count));
    const std::byte* const from = members_[step.peer]->address(step.source, step.from + done);
    if (to != from) stream(rank).copy(to, from, bytes);
  }

  work::Combine combination(std::size_t rank, const Step& step, std::int64_t done,
                            std::int64_t count) {
    const Reduce reduce = reduce_for(members_[0]->call->reduce, dtype_);
    const bool divides = reduce == Reduce::mean && step.target == Area::output;
    work::Combine work{.reduce = reduce,
                       .dtype = dtype_,
                       .count = count,
                       .is_pairwise = step.reads_all() && order_ == Order::pairwise,
                       .reads_partial = is_wide(step.source),
                       .writes_partial = is_wide(step.target),
                       .divisor = divides ? std::ssize(members_) : 0};
    const auto read = [&](std::size_t peer, Area area) {
      work.sources[work.source_count++] = members_[peer]->address(area, step.from + done);
    };
    if (step.action == Step::Action::fold) {
      read(step.peer, step.source);
      read(rank, Area::input);
    }
    for (std::size_t peer = 0; peer < members_.size(); ++peer) {
      if (step.action != Step::Action::fold) read(peer, Area::input);
      if (peer == rank || step.action == Step::Action::fold_all)
        work.targets[work.target_count++] = members_[peer]->address(step.target, step.to + done);
    }
    return work;
  }

  std::span<Member* const> members_;
  DType dtype_;
  Order order_;
  std::shared_ptr<Tally> tally_ = std::make_shared<Tally>();
  /// Guards `ends_`.
  std::mutex mutex_;
  /// By rank and step, for the steps that are queued.
  std::vector<std::map<std::int64_t, Event>> ends_;
};

// Memory from the host's own pool is not mapped on other cards unless the host has seen to that.
bool reaches(const Gpu& gpu, const Tensor& tensor) noexcept try {
  return !Buffer::is_borrowed(tensor) || tensor.card() == gpu.card() || tensor.count() == 0 ||
         gpu.compute().card().reaches_loan(tensor.data());
} catch (const Error&) {
  return false;
}

}  // namespace

bool can_use_cards(std::span<Member* const> members) {
  if (members.size() > work::Combine::most_ranks) return false;
  for (std::size_t rank = 0; rank < members.size(); ++rank) {
    const Member& member = *members[rank];
    if (!member.input.card() || !member.output.card()) return false;
    const auto is_peer = [&](const Member* other) {
      return member.gpu->all().are_peers(*member.gpu, *other->gpu) &&
             reaches(*member.gpu, other->input) && reaches(*member.gpu, other->output) &&
             reaches(*other->gpu, member.input) && reaches(*other->gpu, member.output);
    };
    if (!std::ranges::all_of(members.first(rank), is_peer)) return false;
  }
  return true;
}

std::unique_ptr<QueuedAccess> make_card_access(std::span<Member* const> members,
                                               const Algorithm& algorithm) {
  return std::make_unique<CardAccess>(members, algorithm);
}

}  // namespace rondo
