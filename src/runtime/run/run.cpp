#include "runtime/run/run.hpp"

#include <algorithm>
#include <mutex>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "runtime/device/executor.hpp"
#include "runtime/engine.hpp"

namespace rondo {

Run::Run(Engine& its_engine, const Plan& its_plan)
    : engine(its_engine),
      scheduler(engine.scheduler()),
      plan(its_plan),
      values(plan),
      turns(*this),
      exchanges(*this),
      pauses(*this),
      gpu_checks(*this),
      vote(*this) {
  while (starts_.size() < plan.partitions.size())
    starts_.push_back({{}, this, static_cast<Index>(starts_.size())});
}

void Run::make_room_for(const Binding& binding) {
  if (segments.size() >= binding.segments.size()) return;
  times.resize(binding.segments.size());
  segments = std::vector<SegmentState>(binding.segments.size());
  for (SegmentState& segment : segments) segment.owner = this;
}

void Run::open(RunRequest request) noexcept {
  request_ = &kept_request_.emplace(std::move(request));
  is_timed = binding().has_tasks && !request_->task;
  cause_ = {};
  exchanges.open();
  vote.open();
  // Relaxed: whoever learns of the run does so through a lock or a mailbox.
  failed_.store(false, std::memory_order_relaxed);
  unended_last_segments_.store(binding().last_segments, std::memory_order_relaxed);
  holds_.store(1 + (request_->vote_context ? 1 : 0) + (binding().last_segments > 0 ? 1 : 0) +
                   turns.lines_to_join(),
               std::memory_order_relaxed);
}

void Run::start() noexcept {
  exchanges.start();
  // A thread runs first what it spawned last. So the device whose data it has just used goes last,
  // and tends to stay on one core from run to run. Relaxed: it is only a hint.
  const DeviceActor* const warm =
      request_->executable().last_device.load(std::memory_order_relaxed);
  const auto& partitions = plan.partitions;
  const auto last = static_cast<std::size_t>(
      std::ranges::find(partitions, warm, &Partition::device) - partitions.begin());
  for (std::size_t later = 1; later <= partitions.size(); ++later) {
    const std::size_t index = (last + later) % partitions.size();
    // The run may end without a partition that has nothing to start, and its message with it.
    if (!binding().roots[index].empty() || !partitions[index].copy_uses.empty())
      partitions[index].device->start(starts_[index]);
  }
}

void Run::give_way() noexcept {
  add_hold();
  scheduler.spawn_behind(*this, [](Task& task) noexcept { static_cast<Run&>(task).let_go(); });
}

bool Run::try_hold() noexcept {
  // Relaxed: the caller found the run under its table's lock.
  std::size_t holds = holds_.load(std::memory_order_relaxed);
  while (holds != 0 && !holds_.compare_exchange_weak(holds, holds + 1, std::memory_order_relaxed)) {
  }
  return holds != 0;
}

bool Run::drop_hold() noexcept {
  // Pairs with itself: all that the run did comes before its end.
  return holds_.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

void Run::let_go() noexcept {
  // The end calls the host's callbacks, which must not run in a handler or under a lock.
  if (drop_hold())
    scheduler.spawn(*this, [](Task& task) noexcept { static_cast<Run&>(task).end(); });
}

void Run::count_last_segment(const DeviceActor& device) noexcept {
  // Pairs with itself: all that the jobs did comes before what follows.
  if (unended_last_segments_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  request_->executable().last_device.store(&device, std::memory_order_relaxed);
  gpu_checks.conclude();
  turns.note_jobs_ended();
  if (request_->vote_context) vote.count_ready();
  if (drop_hold()) end();
}

void Run::fail(const Status& cause) noexcept {
  {
    const std::lock_guard lock(cause_lock_);
    if (failed()) return;
    cause_ = cause;
    failed_.store(true, std::memory_order_release);
  }
  exchanges.end_waits();
  turns.end_waits();
  pauses.end_waits();
}

void Run::fail(const Job& job, const Status& cause) noexcept {
  fail(failure_of(plan.graph->nodes[job.node], job.device->device(), cause));
}

std::string Run::name() const {
  const std::string& graph = plan.graph->name;
  return fmt::format("run {}{}", request_->strand.ensemble ? request_->step + 1 : request_->id,
                     graph.empty() ? "" : " of graph \"" + graph + '"');
}

Status Run::collect(const Status& outcome, Outputs& outputs) noexcept try {
  if (outcome.ok()) {
    if (is_timed) request_->executable().task_costs.note(binding(), times);
    outputs.resize(plan.outputs.size());
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      outputs[index].reserve(plan.outputs[index].size());
      for (const auto& [slot, device] : plan.outputs[index])
        outputs[index].push_back({device, values[slot]});
    }
    if (request_->vote_context) vote.read_outputs(outputs);
  }
  for (const auto& output : plan.outputs) {
    for (const auto& component : output) values[component.first].reset();
  }
  // The host's memory is never the runtime's state. A program or a checkpoint keeps these to
  // itself.
  if (request_->strand.ensemble || request_->is_apart) return outcome;
  for (std::vector<Component>& output : outputs) {
    for (Component& part : output) {
      if (!request_->is_eager) {
        if (!Buffer::claim(part.tensor, Holder::host))
          part.tensor = engine.actor(part.device).copy_for_host(part.tensor);
      } else if (!part.tensor.card()) {
        std::ignore = Buffer::claim(part.tensor, Holder::state);
      }
    }
  }
  return outcome;
} catch (...) {
  return with_context(name() + ": copying an output", caught_status());
}

Status Run::run_here(const RunRequest& request, Outputs& outputs) noexcept {
  // Reading the clock would take a good part of such a run.
  constexpr std::uint64_t runs_a_timing = 8;
  const NoWaiting no_waiting;
  request_ = &request;
  is_timed = binding().has_tasks && (mix(request.id, 0) % runs_a_timing == 0 ||
                                     request.executable().task_costs.is_in_doubt());
  // Relaxed: no other thread knows of the run.
  failed_.store(false, std::memory_order_relaxed);
  Executor(*this).run_all();
  return collect(cause(), outputs);
}

void Run::end() noexcept {
  Outputs outputs;
  Status status = collect(request_->vote_context ? vote.verdict() : cause(), outputs);
  if (!status.ok()) {
    const std::string changes = turns.describe_changes();
    if (!changes.empty() && request_->strand.ensemble)
      request_->strand.ensemble->has_failed_midway = true;
    status = engine.watch_for_throw(*request_, reworded(status, status.message() + changes));
  }
  RunRequest request = *std::exchange(kept_request_, std::nullopt);
  request.feeds.clear();
  // A feed that has failed stays until the future has its failure, which is logged if none has it.
  std::erase_if(request.late_feeds, [](const LateFeed& feed) {
    return !feed.source || !feed.source->ready() || feed.tensor() != nullptr;
  });
  request.task = nullptr;
  pauses.clear();
  gpu_checks.clear();

  // All is put away before the future settles, so that its callback can start a warm run.
  engine.forget(request, status);
  request.executable().spare_runs.give(std::unique_ptr<Run>(this));
  // A host that drops its graph then frees the variables at once.
  request.binding.reset();
  request.graph.reset();
  if (status.ok()) {
    request.promise->set_value(std::move(outputs));
  } else {
    outputs.clear();
    request.promise->set_error(status);
  }
}

}  // namespace rondo
