#include "runtime/device/executor.hpp"

#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "runtime/device/kernel_call.hpp"
#include "runtime/device/transfers.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

// Below this, another thread would spend longer fetching a segment than running it.
constexpr float costly_nanoseconds = 2'000;
constexpr float share_every_nanoseconds = 25'000;

}  // namespace

Executor::Executor(Run& run) noexcept
    : run_(run), plan_(run.plan), binding_(run.binding()), recorder_(run.engine.recorder()) {}

Index Executor::index_of(const Task& state) const noexcept {
  return static_cast<Index>(&static_cast<const SegmentState&>(state) - run_.segments.data());
}

bool Executor::satisfy(SegmentState& state) noexcept {
  const Run& run = *state.owner;
  const Index dependencies =
      run.binding().segments[Index(&state - run.segments.data())].dependencies;
  if (dependencies == 1) return true;
  // Pairs with itself: the thread that runs the segment sees what each dependency wrote.
  if (state.ended_dependencies.fetch_add(1, std::memory_order_acq_rel) + 1 != dependencies)
    return false;
  state.ended_dependencies.store(0, std::memory_order_relaxed);
  return true;
}

void Executor::add_ready(Task& state) noexcept {
  const bool is_costly = binding_.segments[index_of(state)].nanoseconds >= costly_nanoseconds;
  state.next = std::exchange(is_costly ? costly_ : cheap_, &state);
}

Index Executor::take_ready() noexcept {
  if (cheap_ != nullptr) {
    if (unshared_nanoseconds_ > share_every_nanoseconds) share_cheap();
    const Index index = index_of(*std::exchange(cheap_, cheap_->next));
    unshared_nanoseconds_ += binding_.segments[index].nanoseconds;
    return index;
  }
  // This thread keeps the costly segment that was written first.
  Task** first = &costly_;
  for (Task** link = &costly_; *link != nullptr; link = &(*link)->next) {
    if (index_of(**link) < index_of(**first)) first = link;
  }
  const Index index = index_of(*std::exchange(*first, (*first)->next));
  share_costly();
  return index;
}

void Executor::give_away(Task& list) noexcept {
  binding_.segments[index_of(list)].device->spawn_list(static_cast<SegmentState&>(list));
}

void Executor::share_costly() noexcept {
  while (costly_ != nullptr) {
    Task& state = *costly_;
    costly_ = std::exchange(state.next, nullptr);
    give_away(state);
  }
}

// Many cheap segments add up. Every so often half of them, and all that they keep waiting, are
// offered.
void Executor::share_cheap() noexcept {
  unshared_nanoseconds_ = 0;
  share_costly();
  Task* middle = cheap_;
  for (const Task* ahead = cheap_->next; ahead != nullptr && ahead->next != nullptr;
       ahead = ahead->next->next) {
    middle = middle->next;
  }
  if (middle->next != nullptr) give_away(*std::exchange(middle->next, nullptr));
}

void Executor::drive(Task& list) noexcept {
  for (Task* state = &list; state != nullptr;) add_ready(*std::exchange(state, state->next));
  for (std::size_t turn = run_.scheduler.next_turn().steps; cheap_ != nullptr || costly_ != nullptr;
       --turn) {
    if (turn == 0) {
      share_costly();
      if (cheap_ != nullptr) give_away(*cheap_);
      return;
    }
    if (const Index index = take_ready(); advance(index)) conclude(binding_.segments[index]);
  }
}

void Executor::run_all() noexcept {
  for (Index index = 0; index < binding_.segments.size(); ++index) std::ignore = advance(index);
}

bool Executor::advance(Index segment) noexcept {
  SegmentState& state = run_.segments[segment];
  const std::span<const Index> jobs = binding_.segments[segment].jobs.of(binding_.order);
  std::optional<Gpu::Exclusive> on_gpu;
  if (const Segment& bound = binding_.segments[segment]; bound.replay)
    on_gpu.emplace(*bound.device->gpu(), bound.replay);
  const bool is_timed = run_.is_timed && binding_.segments[segment].tasks > 0;
  const Instant begin = is_timed ? run_.scheduler.now() : Instant();
  for (; state.ended_jobs < jobs.size(); ++state.ended_jobs) {
    if (!complete(jobs[state.ended_jobs], state)) return false;
  }
  if (is_timed)
    run_.times[segment] =
        std::chrono::duration<float, std::nano>(run_.scheduler.now() - begin).count();
  state.ended_jobs = 0;
  state.arena.reset();
  state.gate.reset();
  return true;
}

bool Executor::complete(Index index, SegmentState& state) noexcept {
  const Job& job = plan_.jobs[index];
  if (!state.is_resuming) {
    if (job.awaits_checks && run_.gpu_checks.pause(job, state)) return false;
    if (job.kind == Job::Kind::state && job.is_on_gpu() &&
        run_.gpu_checks.pause_for_others(job, state))
      return false;
    if (job.kind == Job::Kind::feed && run_.pauses.pause_for_feed(job, state)) return false;
    if (job.kind == Job::Kind::collective) {
      state.is_resuming = true;
      return run_.exchanges.join(job) && complete(index, state);
    }
    // Relaxed: only a report rests on it.
    if (job.is_hosts)
      state.watched.store((index + 1ULL) << SegmentState::look_bits, std::memory_order_relaxed);
    // A host's kernel queues its work itself, and so must not get ahead of another segment's.
    std::optional<Gpu::Exclusive> on_gpu;
    if (job.kernel_entry != nullptr && !job.is_built_in && job.is_on_gpu())
      on_gpu.emplace(*job.device->gpu());
    const bool succeeded =
        recorder_ == nullptr ? attempt(index, job, state) : attempt_and_record(index, job, state);
    if (job.kind == Job::Kind::state) {
      const bool is_gated = succeeded && job.may_go_unchecked && state.gate;
      if (is_gated) run_.gpu_checks.judge_later(index, state);
      run_.turns.note_job_ended(index, succeeded, is_gated);
    }
  } else if (state.body) {
    // The kernel reports the body's failure, unless the run has failed already.
    std::ignore = std::exchange(state.work, nullptr)->wait();
    if (!attempt(index, job, state)) state.body.reset();
  } else if (!state.work) {
    run_.exchanges.take_results(job);
  } else if (const Status status = std::exchange(state.work, nullptr)->wait(); !status.ok()) {
    run_.fail(job, status);
  }
  state.is_resuming = state.work != nullptr;
  if (state.is_resuming) {
    run_.pauses.pause_for_work(job, state);
    return false;
  }
  if (job.is_hosts) state.watched.store(0, std::memory_order_relaxed);
  // A collective has handed its inputs to the rendezvous.
  if (job.kind != Job::Kind::collective && job.kind != Job::Kind::task) run_.values.release(job);
  return true;
}

bool Executor::attempt_and_record(Index index, const Job& job, SegmentState& state) noexcept {
  if (run_.failed() || job.kind == Job::Kind::join || job.kind == Job::Kind::drain)
    return attempt(index, job, state);
  const bool moves = job.kind == Job::Kind::transfer || job.kind == Job::Kind::fetch;
  TraceEvent event{.kind = moves ? TraceEvent::Kind::transfer : TraceEvent::Kind::kernel,
                   .begin = std::chrono::steady_clock::now()};
  event.has_failed = !attempt(index, job, state);
  const Node& node = plan_.graph->nodes[job.node];
  const std::string_view op = moves ? std::string_view("transfer") : node.op_name();
  recorder_->record(job.device->device(), op, node.name.empty() ? op : node.name, event);
  return !event.has_failed;
}

bool Executor::attempt(Index index, const Job& job, SegmentState& state) noexcept try {
  if (run_.failed() && job.kind != Job::Kind::drain) return false;
  switch (job.kind) {
    case Job::Kind::task:
      (run_.request().task ? run_.request().task : *job.task)();
      break;
    case Job::Kind::kernel:
      KernelCall(run_, index, state).invoke();
      break;
    case Job::Kind::state: {
      const std::uint32_t* const gate = run_.gpu_checks.gate_for(job, state);
      run_.turns.use_variables(job, gate != nullptr, [&](std::span<Tensor* const> variables) {
        KernelCall(run_, index, state, variables, gate).invoke();
      });
      break;
    }
    case Job::Kind::feed:
      take_feed(run_, index);
      break;
    case Job::Kind::transfer:
      move_to(job.device->gpu(), run_, index, run_.values.input(job, 0));
      break;
    case Job::Kind::fetch:
      fetch_from_gpu(run_, index);
      break;
    case Job::Kind::drain:
      drain(run_, index);
      break;
    case Job::Kind::collective:
    case Job::Kind::join:
      break;
  }
  return true;
} catch (...) {
  if (job.kind == Job::Kind::kernel && job.is_on_gpu() && !state.work) {
    run_.gpu_checks.read_later();
    state.work = std::make_unique<Future<void>>(fail_in_turn(*job.device->gpu(), caught_status()));
  } else {
    run_.fail(job, caught_status());
  }
  return false;
}

void Executor::conclude(const Segment& segment) noexcept {
  DeviceActor* const here = segment.device;
  if (segment.successors.count == 0) return run_.count_last_segment(*here);
  for (const Index successor : segment.successors.of(binding_.successors)) {
    SegmentState& state = run_.segments[successor];
    if (!satisfy(state)) continue;
    DeviceActor* const there = binding_.segments[successor].device;
    there == here ? add_ready(state) : there->receive(state);
  }
}

}  // namespace rondo
