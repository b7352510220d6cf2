#include "runtime/device/gpu_checks.hpp"

#include <cstring>
#include <memory>
#include <mutex>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "gpu/gpus.hpp"
#include "gpu/tally.hpp"
#include "runtime/engine.hpp"

namespace rondo {

GpuChecks::GpuChecks(Run& run) : run_(run) {
  if (run.plan.error_words == 0) return;
  gates_.resize(run.plan.partitions.size());
  unread_.reserve(run.plan.error_words);
  gated_.reserve(run.plan.writes);
}

work::ErrorWord* GpuChecks::words() noexcept {
  return reinterpret_cast<work::ErrorWord*>(pinned_.mutable_data());
}

std::uint32_t* GpuChecks::records() noexcept {
  return reinterpret_cast<std::uint32_t*>(words() + run_.plan.error_words);
}

bool GpuChecks::has_news() noexcept {
  const std::lock_guard lock(lock_);
  return pinned_ || !downloads_.empty();
}

work::ErrorWord* GpuChecks::word_of(const Job& job) {
  const std::size_t count = run_.plan.error_words;
  std::unique_lock lock(lock_);
  if (!pinned_) {
    const std::byte* wish = last_block_;
    lock.unlock();
    Tensor block = job.device->gpu()->all().pinned(
        count * (sizeof(work::ErrorWord) + sizeof(std::uint32_t)), wish);
    lock.lock();
    if (!pinned_) {
      pinned_ = std::move(block);
      last_block_ = wish;
      std::uninitialized_value_construct_n(words(), count);
      std::uninitialized_value_construct_n(records(), count);
    }
  }
  return words() + job.detail;
}

void GpuChecks::watch(const Job& job, Complain complain) noexcept {
  {
    const std::lock_guard lock(lock_);
    unread_.push_back({&job, std::move(complain)});
  }
  if (!defers_) read_later();
}

void GpuChecks::read_later() noexcept {
  std::unique_lock lock(lock_);
  std::vector<Watch> due(std::move_iterator(unread_.begin()), std::move_iterator(unread_.end()));
  unread_.clear();
  pending_ += due.size();
  lock.unlock();
  for (Watch& each : due) {
    run_.add_hold();
    Gpu& home = *each.job->device->gpu();
    home.after_compute([this, watch = std::move(each)](const Status& outcome) mutable {
      read(std::exchange(watch, {}), outcome);
      end_check();
    });
  }
}

void GpuChecks::read(const Watch& watch, const Status& outcome) noexcept try {
  if (!outcome.ok()) throw Error(outcome);
  if (const work::ErrorWord& word = words()[watch.job->detail]; word.is_set()) watch.complain(word);
} catch (...) {
  run_.fail(*watch.job, caught_status());
}

void GpuChecks::end_check() noexcept {
  Task* waiting = nullptr;
  {
    const std::lock_guard lock(lock_);
    if (--pending_ == 0) waiting = std::exchange(paused_, nullptr);
  }
  while (waiting != nullptr) {
    auto& segment = static_cast<SegmentState&>(*std::exchange(waiting, waiting->next));
    run_.binding().segments[static_cast<Index>(&segment - run_.segments.data())].device->spawn(
        segment);
  }
  run_.let_go();
}

bool GpuChecks::pause(const Job& job, SegmentState& segment) noexcept {
  if (defers_ && job.may_go_unchecked) return false;
  read_later();
  const std::lock_guard lock(lock_);
  if (pending_ == 0) return false;
  segment.next = std::exchange(paused_, &segment);
  return true;
}

// The runs that it pauses for are sure to end, and no more are started meanwhile.
bool GpuChecks::pause_for_others(const Job& job, SegmentState& segment) noexcept {
  if (run_.request().is_ordered || !run_.engine.has_gating_runs()) return false;
  job.device->gpu()->after_compute(
      [device = job.device, &segment](const Status&) { device->spawn(segment); });
  return true;
}

const std::uint32_t* GpuChecks::gate_for(const Job& job, SegmentState& segment) {
  if (!defers_ || !job.may_go_unchecked) return nullptr;
  std::unique_lock lock(lock_);
  if (!pinned_) return nullptr;
  lock.unlock();
  // Two segments of a GPU may be under way at once, if one runs the host's code.
  const std::lock_guard one_at_a_time(gates_mutex_);
  Gpu& home = *job.device->gpu();
  Gates& gates = gates_[job.partition];
  const std::int64_t count = run_.plan.error_words;
  if (!gates.flags) {
    Tensor flags = home.allocate({DType::u32, {count}}, gates.last_block);
    home.launch(work::Fill{sizeof(std::uint32_t), 0, count, flags.mutable_data()});
    gates.flags = std::move(flags);
  }
  auto* const flags = reinterpret_cast<std::uint32_t*>(gates.flags.mutable_data());
  if (!segment.gate) {
    home.launch(work::CloseGate{count, words(), flags + job.detail, records() + job.detail});
    segment.gate = job.detail;
  }
  return flags + *segment.gate;
}

void GpuChecks::judge_later(Index job, const SegmentState& segment) noexcept {
  const std::lock_guard lock(lock_);
  gated_.emplace_back(job, *segment.gate);
}

void GpuChecks::copy_later(Tensor to, Tensor pinned) {
  const std::lock_guard lock(lock_);
  downloads_.emplace_back(std::move(to), std::move(pinned));
}

void GpuChecks::conclude() noexcept {
  if (!pinned_ && downloads_.empty()) return;
  for (const Watch& each : unread_) read(each, {});
  unread_.clear();
  for (auto& [to, pinned] : downloads_) {
    if (!run_.failed()) std::memcpy(to.mutable_data(), pinned.data(), pinned.bytes());
  }
  downloads_.clear();
  // A later update may have replaced what an earlier one had, so they are undone from the last.
  for (const auto& [job, gate] : std::views::reverse(gated_))
    run_.turns.conclude_gated(job, records()[gate] == 0);
  gated_.clear();
}

void GpuChecks::clear() noexcept {
  pinned_.reset();
  for (Gates& gates : gates_) gates.flags.reset();
}

Future<void> fail_in_turn(Gpu& gpu, Status failure) {
  auto tally = std::make_shared<Tally>();
  Future<void> failed = tally->future();
  gpu.after_compute([tally = std::move(tally), failure = std::move(failure)](
                        const Status& outcome) { tally->note(outcome.ok() ? failure : outcome); });
  return failed;
}

}  // namespace rondo
