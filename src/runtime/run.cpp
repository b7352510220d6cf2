#include "runtime/run.hpp"

#include <algorithm>
#include <mutex>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/holder.hpp"
#include "runtime/engine.hpp"

namespace rondo {

Executable::Executable(Plan planned) : plan(std::move(planned)) {}

Executable::~Executable() = default;

Run::Run(Engine& engine, const Plan& plan)
    : engine_(engine),
      scheduler_(engine.scheduler()),
      recorder_(engine.recorder()),
      plan_(plan),
      jobs_(plan.jobs.size()),
      slots_(plan.slots.size()),
      starts_(plan.partitions.size()),
      stops_(plan.partitions.size()),
      claims_(plan.copy_uses.size()),
      variables_(plan.variable_uses.size()),
      members_(plan.collectives.size()) {
  for (JobState& job : jobs_) job.owner = this;
  for (Message& start : starts_) start.owner = this;
  for (Message& stop : stops_) stop.owner = this;
  for (CopyClaim& claim : claims_) claim.owner = this;
  seat_members();
}

void Run::open(RunRequest request) noexcept {
  request_ = &kept_request_.emplace(std::move(request));
  const std::uint64_t scope = members_.empty() ? 0 : engine_.rendezvous().new_scope();
  const std::optional<Ballot>& ballot = request_->ballot;
  const std::uint64_t common_scope = ballot ? mix(ballot->topic.scope, ballot->topic.number) : 0;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    members_[index].key = {scope, plan_.collectives[index].number};
    members_[index].topic = {common_scope, plan_.collectives[index].number};
  }
  // The one more is for joining the ballot.
  unended_last_jobs_.store(plan_.last_jobs + 1, std::memory_order_relaxed);
  is_enrolled_ = false;
  cause_ = {};
  // Relaxed: whoever learns of the run does so through a lock or a mailbox.
  failed_.store(false, std::memory_order_relaxed);
  std::size_t holds = (ballot ? 2 : 1) + plan_.last_jobs;
  for (std::size_t use = 0; use < variables_.size(); ++use) {
    if (variables_[use].takes_turn) holds += plan_.variable_uses[use].copy_uses.size();
  }
  holds_.store(holds, std::memory_order_relaxed);
}

void Run::start() noexcept {
  if (needs_enrolment()) {
    add_hold();
    engine_.rendezvous().post(enrolment_, [](Task& message) noexcept {
      Run& self = *static_cast<Message&>(message).owner;
      self.enrol();
      self.let_go();
    });
  }
  // A thread runs first what it spawned last. So the device whose data it has just used goes last,
  // and tends to stay on one core from run to run. Relaxed: it is only a hint.
  const DeviceActor* const warm = request_->executable->last_device.load(std::memory_order_relaxed);
  const auto& partitions = plan_.partitions;
  const auto last = static_cast<std::size_t>(
      std::ranges::find(partitions, warm, &Partition::device) - partitions.begin());
  for (std::size_t later = 1; later <= partitions.size(); ++later) {
    const std::size_t index = (last + later) % partitions.size();
    partitions[index].device->mailbox().post(starts_[index], [](Task& message) noexcept {
      auto& start = static_cast<Message&>(message);
      Run& self = *start.owner;
      self.start_partition(
          self.plan_.partitions[static_cast<std::size_t>(&start - self.starts_.data())]);
    });
  }
}

void Run::give_way() noexcept {
  add_hold();
  scheduler_.spawn_behind(*this, [](Task& task) noexcept { static_cast<Run&>(task).let_go(); });
}

void Run::start_partition(const Partition& partition) noexcept {
  Task* ready = nullptr;
  const auto add = [&](Index job) { jobs_[job].next = std::exchange(ready, &jobs_[job]); };
  for (const Index root : partition.roots) add(root);
  // Satisfying a job may let another thread take the run to its end, but only the last of these
  // can.
  const Index* const end = partition.copy_uses.data() + partition.copy_uses.size();
  for (const Index* use = partition.copy_uses.data(); use != end; ++use) {
    const Index job = plan_.copy_uses[*use].first_job;
    if (claim_turn(*use) && satisfy(job)) add(job);
  }
  if (ready != nullptr) spawn_jobs(*ready);
}

bool Run::try_hold() noexcept {
  // Relaxed: the caller found the run under its table's lock.
  std::size_t holds = holds_.load(std::memory_order_relaxed);
  while (holds != 0 && !holds_.compare_exchange_weak(holds, holds + 1, std::memory_order_relaxed)) {
  }
  return holds != 0;
}

void Run::add_hold() noexcept {
  // Relaxed: the caller has one already.
  holds_.fetch_add(1, std::memory_order_relaxed);
}

bool Run::drop_hold() noexcept {
  // Pairs with itself: all that the run did comes before its end.
  return holds_.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

void Run::let_go() noexcept {
  // The end calls the host's callbacks, which must not run in a handler or under a lock.
  if (drop_hold())
    scheduler_.spawn(*this, [](Task& task) noexcept { static_cast<Run&>(task).end(); });
}

bool Run::failed() const noexcept {
  // Pairs with the release in fail, which publishes the cause.
  return failed_.load(std::memory_order_acquire);
}

void Run::fail(const Status& cause) noexcept {
  {
    const std::lock_guard lock(cause_lock_);
    if (failed()) return;
    cause_ = cause;
    failed_.store(true, std::memory_order_release);
  }
  end_waits();
  end_pauses();
}

// Either message may overtake the one that starts the wait, whose handler then sees the failure.
void Run::end_waits() noexcept {
  if (needs_enrolment()) {
    add_hold();
    engine_.rendezvous().post(abandonment_, [](Task& message) noexcept {
      Run& self = *static_cast<Message&>(message).owner;
      self.abandon();
      self.let_go();
    });
  }
  for (std::size_t index = 0; index < stops_.size(); ++index) {
    if (plan_.partitions[index].copy_uses.empty()) continue;
    add_hold();
    plan_.partitions[index].device->mailbox().post(stops_[index], [](Task& message) noexcept {
      auto& stop = static_cast<Message&>(message);
      Run& self = *stop.owner;
      const Partition& partition =
          self.plan_.partitions[static_cast<std::size_t>(&stop - self.stops_.data())];
      for (const Index use : partition.copy_uses) self.stop_waiting(use);
      self.let_go();
    });
  }
}

std::string Run::name() const {
  const std::string& graph = plan_.graph->name;
  return fmt::format("run {}{}", request_->lane.ensemble ? request_->step + 1 : request_->id,
                     graph.empty() ? "" : " of graph \"" + graph + '"');
}

Outputs Run::copy_outputs() const {
  Outputs outputs(plan_.outputs.size());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].reserve(plan_.outputs[index].size());
    for (const auto& [slot, device] : plan_.outputs[index]) {
      outputs[index].push_back({device, slots_[slot].tensor});
    }
  }
  return outputs;
}

void Run::release_outputs() noexcept {
  for (const auto& output : plan_.outputs) {
    for (const auto& component : output) slots_[component.first].tensor.reset();
  }
}

Status Run::hand_over(Outputs& outputs) const noexcept try {
  // A program and a checkpoint keep these to themselves, at each step.
  if (request_->lane.ensemble || request_->is_apart) return {};
  for (std::vector<Component>& output : outputs) {
    for (Component& part : output) {
      if (!request_->is_eager) {
        if (!Buffer::claim(part.tensor, Holder::host))
          part.tensor = engine_.actor(part.device).copy_for_host(part.tensor, scheduler_);
      } else if (!part.tensor.card()) {
        std::ignore = Buffer::claim(part.tensor, Holder::state);
      }
    }
  }
  return {};
} catch (...) {
  return with_context(name() + ": copying an output", caught_status());
}

// Jobs lie in an order in which each comes after those that it needs.
Status Run::run_here(const RunRequest& request, Outputs& outputs) noexcept {
  const NoWaiting no_waiting;
  request_ = &request;
  // Relaxed: no other thread knows of the run.
  failed_.store(false, std::memory_order_relaxed);
  for (Index index = 0; index < plan_.jobs.size(); ++index) {
    perform(index, plan_.jobs[index]);
    release_values(plan_.jobs[index]);
  }
  if (!failed()) outputs = copy_outputs();
  release_outputs();
  return failed() ? cause_ : hand_over(outputs);
}

void Run::end() noexcept {
  const bool is_shared = request_->ballot.has_value();
  Status status = is_shared ? verdict_ : failed() ? cause_ : Status();
  Outputs outputs = status.ok() ? copy_outputs() : Outputs();
  if (is_shared && status.ok()) read_outputs(outputs);
  release_outputs();
  if (status.ok()) status = hand_over(outputs);
  if (!status.ok())
    status =
        engine_.watch_for_throw(*request_, reworded(status, status.message() + describe_changes()));
  RunRequest request = *std::exchange(kept_request_, std::nullopt);
  request.feeds.clear();
  // A feed that has failed stays until the future has its failure, which is logged if none has it.
  std::erase_if(request.late_feeds, [](const LateFeed& feed) {
    return !feed.source.ready() || detail::FutureAccess::state(feed.source)->value.has_value();
  });
  request.task = nullptr;
  paused_feeds_.clear();
  unfinished_work_.clear();

  // All is put away before the future settles, so that its callback can start a warm run.
  Engine& engine = engine_;
  engine.forget(request, status);
  request.executable->spare_runs.give(std::unique_ptr<Run>(this));
  // A host that drops its graph then frees the variables at once.
  request.executable.reset();
  request.graph.reset();
  if (status.ok()) {
    request.promise->set_value(std::move(outputs));
  } else {
    request.promise->set_error(status);
  }
}

}  // namespace rondo
