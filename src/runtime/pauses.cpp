// Jobs that wait for a future without holding a thread: a feed that an earlier run has still to
// give, and a kernel that finishes later. When the run fails, the first stops waiting at once. The
// second may be using the run's memory, so it is cancelled and still waited for.

#include <mutex>

#include "core/fail.hpp"
#include "runtime/engine.hpp"
#include "runtime/run.hpp"

namespace rondo {

/// The future's callback may outlive the run, so the two share this.
struct Run::Pause {
  Pause(Run& paused, Index index) noexcept : run(paused), job(index) {}

  Run& run;
  Index job;
  /// Whoever sets it sends the job on.
  std::atomic<bool> is_over = false;

  void end() noexcept {
    if (is_over.exchange(true)) return;
    run.jobs_[job].next = nullptr;
    run.spawn_jobs(run.jobs_[job]);
  }
};

bool Run::pause_for_feed(Index index, const Job& job) noexcept {
  if (request_->late_feeds.empty()) return false;
  const Future<Outputs> source = request_->late_feeds[job.detail].source;
  if (source.ready()) return false;
  const auto pause = std::make_shared<Pause>(*this, index);
  {
    const std::lock_guard lock(cause_lock_);
    if (failed()) return false;
    paused_feeds_.push_back(pause);
  }
  source.on_ready([pause] { pause->end(); });
  return true;
}

void Run::take_feed(Index index, const Job& job) {
  if (request_->late_feeds.empty()) return place_feed(index, request_->feeds[job.detail]);
  const LateFeed& feed = request_->late_feeds[job.detail];
  // The first cause is passed on as it is, however long the chain.
  if (const Status status = feed.source.wait(); !status.ok()) return fail(status);
  const Outputs& outputs = *detail::FutureAccess::state(feed.source)->value;
  place_feed(index, outputs[feed.output][feed.component].tensor);
}

void Run::pause_for_work(Index index) noexcept {
  const Future<void> work = *jobs_[index].work;
  bool is_late = false;
  {
    const std::lock_guard lock(cause_lock_);
    is_late = failed();
    if (!is_late) unfinished_work_.push_back(work);
  }
  if (is_late) work.cancel();
  // The run, and then the runtime, may end while a host's thread is still inside this spawn.
  work.on_ready([this, index, kept = engine_.waiter()] {
    scheduler_.spawn(jobs_[index], [](Task& task) noexcept {
      Run& self = *static_cast<JobState&>(task).owner;
      self.end_work(self.index_of(task));
    });
  });
}

void Run::end_work(Index index) noexcept {
  const Job& job = plan_.jobs[index];
  jobs_[index].looks.store(0, std::memory_order_relaxed);
  if (const Status status = std::exchange(jobs_[index].work, nullptr)->wait(); !status.ok())
    fail(with_context(describe(plan_.graph->nodes[job.node], job.device->device()), status));
  release_values(job);
  resume_after(job);
}

std::vector<std::string> Run::look_at_host_code(Duration period) {
  std::vector<std::string> lines;
  for (Index index = 0; index < jobs_.size(); ++index) {
    std::uint16_t looks = jobs_[index].looks.load(std::memory_order_relaxed);
    if (looks == 0 || looks == UINT16_MAX) continue;
    const Job& job = plan_.jobs[index];
    const Node& node = plan_.graph->nodes[job.node];
    const bool is_hosts =
        job.kind == Job::Kind::task || (job.kind == Job::Kind::kernel && !node.op->is_prompt);
    if (!is_hosts || !jobs_[index].looks.compare_exchange_strong(looks, looks + 1) || looks == 1)
      continue;
    lines.push_back(
        fmt::format("{} has not ended after {:g} s; it is slow or blocked, or has left "
                    "work to finish later that does not settle",
                    describe(node, job.device->device()), to_seconds(period) * (looks - 1)));
  }
  return lines;
}

// Neither list grows once the run has failed.
void Run::end_pauses() noexcept {
  for (const std::shared_ptr<Pause>& pause : paused_feeds_) pause->end();
  if (unfinished_work_.empty()) return;
  // A cancel calls the host's code, which must not run in a handler or under a lock.
  add_hold();
  scheduler_.spawn(recall_, [](Task& task) noexcept {
    Run& self = *static_cast<Message&>(task).owner;
    for (const Future<void>& work : self.unfinished_work_) work.cancel();
    self.let_go();
  });
}

}  // namespace rondo
