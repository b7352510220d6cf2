// The walk over a run's jobs. A thread keeps the jobs that it makes ready on its own device and
// runs them in a loop; it turns to the pool only where another thread would gain by taking some.

#include <utility>

#include "core/fail.hpp"
#include "gpu/gpu.hpp"
#include "profile/recorder.hpp"
#include "runtime/kernel_call.hpp"
#include "runtime/run.hpp"

namespace rondo {

/// Cheap jobs go first, so that a collective starts as soon as its input is there.
class Run::ReadyJobs {
 public:
  explicit ReadyJobs(Run& run) noexcept : run_(run) {}

  [[nodiscard]] bool empty() const noexcept { return cheap_ == nullptr && costly_ == nullptr; }

  void add(Task& job) noexcept {
    job.next =
        std::exchange(run_.plan_.jobs[run_.index_of(job)].is_costly ? costly_ : cheap_, &job);
  }

  /// It must not be empty.
  Index take() noexcept {
    if (cheap_ == nullptr) return take_costly();
    if (unshared_nanoseconds_ > share_every_nanoseconds) share();
    const Index index = run_.index_of(*std::exchange(cheap_, cheap_->next));
    unshared_nanoseconds_ += run_.plan_.jobs[index].nanoseconds;
    return index;
  }

  /// Gives every job to the pool. The run may be gone after it.
  void give_up() noexcept {
    Task* const cheap = std::exchange(cheap_, nullptr);
    share_costly();
    if (cheap != nullptr) run_.spawn_jobs(*cheap);
  }

 private:
  static constexpr float share_every_nanoseconds = 25'000;

  // Keeps the one that was written first.
  Index take_costly() noexcept {
    Task** first = &costly_;
    for (Task** link = &costly_; *link != nullptr; link = &(*link)->next) {
      if (run_.index_of(**link) < run_.index_of(**first)) first = link;
    }
    const Index index = run_.index_of(*std::exchange(*first, (*first)->next));
    share_costly();
    return index;
  }

  void share_costly() noexcept {
    while (costly_ != nullptr) {
      Task& job = *std::exchange(costly_, costly_->next);
      job.next = nullptr;
      run_.spawn_jobs(job);
    }
  }

  // Many cheap jobs add up. Every so often half of them, and all that they keep waiting, are
  // offered.
  void share() noexcept {
    unshared_nanoseconds_ = 0;
    share_costly();
    Task* middle = cheap_;
    for (const Task* ahead = cheap_->next; ahead != nullptr && ahead->next != nullptr;
         ahead = ahead->next->next) {
      middle = middle->next;
    }
    if (middle->next != nullptr) run_.spawn_jobs(*std::exchange(middle->next, nullptr));
  }

  Run& run_;
  Task* cheap_ = nullptr;
  Task* costly_ = nullptr;
  float unshared_nanoseconds_ = 0;
};

Index Run::index_of(const Task& job) const noexcept {
  return static_cast<Index>(&static_cast<const JobState&>(job) - jobs_.data());
}

bool Run::satisfy(Index job) noexcept {
  const Index dependencies = plan_.jobs[job].dependencies;
  if (dependencies == 1) return true;
  std::atomic<Index>& ended = jobs_[job].ended_dependencies;
  // Pairs with itself: the thread that runs the job sees what each dependency wrote.
  if (ended.fetch_add(1, std::memory_order_acq_rel) + 1 != dependencies) return false;
  ended.store(0, std::memory_order_relaxed);
  return true;
}

void Run::spawn_jobs(Task& list) noexcept {
  scheduler_.spawn(list, [](Task& first) noexcept {
    Run& self = *static_cast<JobState&>(first).owner;
    ReadyJobs ready(self);
    for (Task* job = &first; job != nullptr;) ready.add(*std::exchange(job, job->next));
    self.drive(ready);
  });
}

void Run::drive(ReadyJobs& ready) noexcept {
  for (std::size_t turn = scheduler_.next_turn().steps; !ready.empty(); --turn) {
    if (turn == 0) return ready.give_up();
    const Index index = run_to_last(ready.take());
    const Job& job = plan_.jobs[index];
    if (job.awaits_checks && pause_for_checks(index)) continue;
    if (job.kind == Job::Kind::collective) {
      join_collective(job);
    } else if (job.kind != Job::Kind::feed || !pause_for_feed(index, job)) {
      // Relaxed: only a report rests on these.
      if (!job.is_prompt) jobs_[index].looks.store(1, std::memory_order_relaxed);
      perform(index, job);
      if (jobs_[index].work) {
        pause_for_work(index);
        continue;
      }
      if (!job.is_prompt) jobs_[index].looks.store(0, std::memory_order_relaxed);
      release_values(job);
      conclude(job, ready);
    }
  }
}

Index Run::run_to_last(Index index) noexcept {
  const Job* const jobs = plan_.jobs.data();
  for (; jobs[index].next_in_strand != 0; index = jobs[index].next_in_strand) {
    perform(index, jobs[index]);
    release_values(jobs[index]);
  }
  return index;
}

void Run::perform(Index index, const Job& job) noexcept {
  const bool succeeded =
      recorder_ == nullptr ? attempt(index, job) : attempt_and_record(index, job);
  if (job.kind != Job::Kind::state) return;
  jobs_[index].took_effect = succeeded;
  end_state_op(index, job);
}

bool Run::attempt_and_record(Index index, const Job& job) noexcept {
  if (failed() || job.kind == Job::Kind::join || job.kind == Job::Kind::drain)
    return attempt(index, job);
  const bool moves = job.kind == Job::Kind::transfer || job.kind == Job::Kind::fetch;
  TraceEvent event{.kind = moves ? TraceEvent::Kind::transfer : TraceEvent::Kind::kernel,
                   .begin = std::chrono::steady_clock::now()};
  event.has_failed = !attempt(index, job);
  const Node& node = plan_.graph->nodes[job.node];
  const std::string_view op = moves ? std::string_view("transfer") : node.op->name;
  recorder_->record(job.device->device(), op, node.name.empty() ? op : node.name, event);
  return !event.has_failed;
}

bool Run::attempt(Index index, const Job& job) noexcept {
  try {
    if (job.kind == Job::Kind::drain) {
      jobs_[index].work = std::make_unique<Future<void>>(job.device->gpu()->drained());
    } else if (!failed()) {
      if (job.kind == Job::Kind::kernel) {
        KernelCall(*this, job).invoke();
      } else if (job.kind == Job::Kind::state) {
        call_with_variable(job);
      } else if (job.kind == Job::Kind::feed) {
        take_feed(index, job);
      } else if (job.kind == Job::Kind::task) {
        (request_->task ? request_->task : *job.task)();
      } else if (job.kind == Job::Kind::transfer) {
        move_to(job.device->gpu(), index, slots_[plan_.input_slots[job.inputs.first]].tensor);
      } else if (job.kind == Job::Kind::fetch) {
        const Tensor& value = slots_[plan_.input_slots[job.inputs.first]].tensor;
        const bool stays = job.detail != 0 && request_->keeps_on_gpu;
        if (stays && (request_->is_eager || Buffer::claim(value, Holder::host))) {
          slots_[job.results.first].tensor = value;
        } else {
          move_to(stays ? job.device->gpu() : nullptr, index, value);
        }
      }
      return true;
    }
  } catch (...) {
    if (job.kind == Job::Kind::kernel && job.is_on_gpu() && !jobs_[index].work) {
      fail_in_turn(index, caught_status());
    } else {
      fail(with_context(describe(plan_.graph->nodes[job.node], job.device->device()),
                        caught_status()));
    }
  }
  return false;
}

void Run::resume_after(const Job& job) noexcept {
  ReadyJobs ready(*this);
  conclude(job, ready);
  if (!ready.empty()) drive(ready);
}

bool Run::is_last_reader(Index slot) const noexcept {
  // Pairs with the increment in release_values: the other readers have finished reading.
  return slots_[slot].ended_readers.load(std::memory_order_acquire) + 1 ==
         plan_.slots[slot].readers;
}

void Run::release_values(const Job& job) noexcept {
  for (const Index slot : job.inputs.of(plan_.input_slots)) {
    const Index readers = plan_.slots[slot].readers;
    SlotState& state = slots_[slot];
    if (readers == Slot::kept) continue;
    if (readers > 1) {
      if (state.ended_readers.fetch_add(1, std::memory_order_acq_rel) + 1 != readers) continue;
      state.ended_readers.store(0, std::memory_order_relaxed);
    }
    state.tensor.reset();
  }
  for (Index slot = job.results.first; slot < job.results.first + job.results.count; ++slot) {
    if (plan_.slots[slot].readers == 0) slots_[slot].tensor.reset();
  }
}

void Run::conclude(const Job& job, ReadyJobs& ready) noexcept {
  DeviceActor* const here = job.device;
  if (job.successors.count == 0) {
    if (request_->ballot) count_last_job();
    if (!drop_hold()) return;
    request_->executable->last_device.store(here, std::memory_order_relaxed);
    return end();
  }
  for (const Index successor : job.successors.of(plan_.successors)) {
    if (!satisfy(successor)) continue;
    DeviceActor* const there = plan_.jobs[successor].device;
    if (there == here) {
      ready.add(jobs_[successor]);
    } else {
      there->mailbox().post(jobs_[successor], [](Task& arrived) noexcept {
        static_cast<JobState&>(arrived).owner->spawn_jobs(arrived);
      });
    }
  }
}

}  // namespace rondo
