// Running a program's schedule. No thread is in charge: whichever finishes a run starts the next.
#include "program/schedule/execution.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/outcome.hpp"
#include "graph/graph_data.hpp"
#include "program/checkpoint/checkpointer.hpp"
#include "program/checkpoint/weights_file.hpp"
#include "program/checks/alternation.hpp"
#include "program/schedule/graph_set.hpp"
#include "program/schedule/metrics_file.hpp"
#include "program/schedule/process_sync.hpp"
#include "program/schedule/strand_gate.hpp"
#include "program/schedule/strand_runner.hpp"
#include "runtime/job_services.hpp"

namespace rondo {
namespace {

class Execution : public std::enable_shared_from_this<Execution> {
 public:
  Execution(std::shared_ptr<const ProgramDefinition> program, Runtime& runtime,
            ProgramRunOptions options, ProcessSync sync, std::shared_ptr<RunMemory> memory)
      : program_(std::move(program)),
        runtime_(runtime),
        options_(std::move(options)),
        sync_(std::move(sync)),
        memory_(std::move(memory)),
        graphs_(*program_, runtime, options_, memory_.get()) {
    // What would be refused halfway is refused now.
    for (const RunEntry& entry : program_->schedule) std::ignore = alternation_for(entry);
    if (options_.weights_file && runtime.process() == 0)
      check_weights_file(*program_, *options_.weights_file);
    if (options_.metrics_file && (runtime.process() == 0 || memory_)) {
      metrics_.emplace(*program_, *options_.metrics_file, runtime.process() == 0,
                       memory_ ? memory_->first_start : std::chrono::steady_clock::now());
    }
    if (options_.checkpoint || memory_) {
      checkpointer_.emplace(*program_, graphs_.runners(), runtime_, options_, sync_.scope(),
                            memory_.get(), metrics_ ? &*metrics_ : nullptr);
    } else if (metrics_) {
      metrics_->open_afresh();
    }
    if (!options_.progress && !metrics_) return;
    report_ = [this](const Progress& progress) {
      const std::scoped_lock lock(report_mutex_);
      if (metrics_) metrics_->note(progress);
      if (options_.progress) options_.progress(progress);
    };
  }

  [[nodiscard]] std::string summary() const {
    return graphs_.summary() + (checkpointer_ ? checkpointer_->summary() : "no checkpoint") +
           (options_.weights_file ? ", saving weights" : "");
  }

  [[nodiscard]] GraphSet& graphs() noexcept { return graphs_; }

  [[nodiscard]] Future<void> find_start() {
    return checkpointer_ ? checkpointer_->find_start() : ready_future();
  }

  Future<ProgramResult> start() {
    sync_.watch([weak = weak_from_this()](const Status& cause) {
      const auto self = weak.lock();
      if (!self) return;
      self->stop(cause);
      if (self->checkpointer_) self->checkpointer_->give_up();
    });
    const std::function<void()> cancel = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->stop({Code::cancelled, "the program was cancelled"});
    };
    promise_ = runtime_.promise<ProgramResult>(cancel);
    const std::function<void()> pause = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->pauses().ask_for_pause();
    };
    const std::function<void()> save_first = [weak = weak_from_this()] {
      const auto self = weak.lock();
      if (!self) return;
      self->pauses().ask_for_pause();
      self->call_at(self->scheduler().now() + to_duration(self->options_.checkpoint->grace.count()),
                    &Execution::end_grace);
    };
    on_stop_.emplace(options_.stop, options_.checkpoint ? save_first : cancel);
    if (memory_) on_regroup_.emplace(memory_->regroup, pause);
    Future<ProgramResult> future = promise_.future();
    if (metrics_) metrics_->begin();
    if (checkpointer_) {
      next_entry_ = checkpointer_->state().entry();
      watch_snapshot_age();
    }
    if (!start_restore()) run_entries();
    return future;
  }

 private:
  struct ActiveStrand : Task {
    ActiveStrand(StrandRunner strand_runner, std::size_t place)
        : runner(std::move(strand_runner)), index(place) {}

    StrandRunner runner;
    std::size_t index;
    /// Written under the mutex, by the thread that is driving the strand.
    std::optional<Future<Outputs>> run;
    /// The copying to or from the best copies that follows `run`. A stop does not cancel it.
    std::optional<Future<Outputs>> copying;
    /// Set while a run is in flight, or while it waits for the gate.
    std::shared_ptr<Execution> owner;
    /// The thread that starts a run and the one that finishes it both set this, and the second
    /// sends the strand on.
    std::atomic<bool> met = false;
    /// Whether it has left off for a checkpoint.
    bool is_paused = false;
  };

  /// What follows a restore, or the checkpointer's work at a pause.
  struct CheckpointTask : Task {
    std::shared_ptr<Execution> owner;
    std::optional<Future<void>> work;
  };

  [[nodiscard]] Scheduler& scheduler() const noexcept { return services_.scheduler(); }

  [[nodiscard]] ProgramPauses& pauses() noexcept { return checkpointer_->pauses(); }

  void call_at(Instant when, void (Execution::*callback)()) {
    scheduler().call_at(when, [weak = weak_from_this(), callback] {
      if (const auto self = weak.lock()) (*self.*callback)();
    });
  }

  // Goes on until an entry or a save has to wait. The last of the strands to end or to pause, or
  // the end of the save, then calls this again.
  void run_entries() noexcept {
    while (!start_save()) {
      if (!open_strands()) return settle();
      for (ActiveStrand& strand : strands_) {
        if (drive(strand)) end_strand(strand);
      }
      if (!leave()) return;
    }
  }

  // Opens the strands that have paused, or else the next entry's.
  bool open_strands() noexcept try {
    const std::scoped_lock lock(mutex_);
    if (!failure_.ok() || std::ranges::none_of(strands_, &ActiveStrand::is_paused)) {
      strands_.clear();
      if (!failure_.ok() || next_entry_ == program_->schedule.size()) return false;
      open_entry(next_entry_++);
    }
    open_gate();
    // The one more is run_entries itself, which must not have the strands cleared under it.
    unfinished_ = strands_.size() + 1;
    return true;
  } catch (...) {
    stop(caught_status());
    return false;
  }

  void open_entry(std::size_t entry) {
    const std::vector<ScheduleStrand>& strands = program_->schedule[entry].strands;
    std::vector<StrandPosition> starts(strands.begin(), strands.end());
    if (checkpointer_) {
      checkpointer_->state().open_entry(entry);
      pauses().open_entry();
      starts = checkpointer_->state().strands();
    }
    ensemble_ = std::make_shared<Ensemble>(strands.size());
    ensemble_->scope = sync_.scope();
    alternation_ = alternation_for(program_->schedule[entry]);
    for (const ScheduleStrand& strand : strands) {
      for (const std::size_t graph : strand.graphs)
        ensemble_->participants.add(strands_.size(), *GraphData::of(program_->graphs[graph].graph));
      strands_.emplace_back(
          StrandRunner(strand, starts[strands_.size()], graphs_.runners(), report_),
          strands_.size());
    }
  }

  [[nodiscard]] std::vector<std::size_t> alternation_for(const RunEntry& entry) {
    if (entry.strands.size() == 1) return {};
    return plan_alternation(*program_, entry, balance_of(graphs_.runners()),
                            runtime_.processes() > 1);
  }

  void open_gate() {
    from_.clear();
    for (const ActiveStrand& strand : strands_) from_.push_back(strand.runner.position());
    gate_ = std::make_shared<StrandGate>(from_, alternation_, [this](std::size_t strand) {
      scheduler().spawn_behind(strands_[strand], resume);
    });
    if (!checkpointer_) return;
    if (strands_.size() > 1) balance_ = balance_of(graphs_.runners());
    pauses().open_strands(*ensemble_);
  }

  // The strands wait until the processes have agreed where to pause. That counts as one more
  // strand.
  void call_pause() {
    const Future<RunCounts> started = pauses().agree_on_pause(gate_->hold());
    // Relaxed: the caller is a strand that has not left.
    unfinished_.fetch_add(1, std::memory_order_relaxed);
    started.on_ready([self = shared_from_this(), started] {
      try {
        self->gate_->pause_at(
            find_pause_point(*self->program_, self->program_->schedule[self->next_entry_ - 1],
                             self->from_, self->balance_, self->alternation_, started.get()));
      } catch (...) {
        self->stop(caught_status());
      }
      if (self->leave()) self->run_entries();
    });
  }

  // If these two give true, `end_checkpoint_task` now has the program.
  bool start_restore() noexcept try {
    const std::optional<Future<void>> restored =
        checkpointer_ ? checkpointer_->restore() : std::nullopt;
    if (restored) start_checkpoint_task(*restored);
    return restored.has_value();
  } catch (...) {
    stop(caught_status());
    return false;
  }

  bool start_save() noexcept try {
    if (!checkpointer_) return false;
    std::unique_lock lock(mutex_);
    if (!failure_.ok()) return false;
    const Decision decision = pauses().decide();
    if (decision == Decision::stop) failure_ = checkpointer_->stopped();
    is_saving_ = decision != Decision::go_on && decision != Decision::stop;
    if (!is_saving_) return false;
    lock.unlock();
    start_checkpoint_task(
        checkpointer_->carry_out(decision, [weak = weak_from_this()](const Status& cause) {
          if (const auto self = weak.lock()) self->stop_for_checkpoint(cause);
        }));
    return true;
  } catch (...) {
    stop(caught_status());
    return false;
  }

  // The program goes on in a task, since the work may end on a thread that is not the pool's.
  void start_checkpoint_task(const Future<void>& work) {
    checkpoint_task_.work = work;
    checkpoint_task_.owner = shared_from_this();
    work.on_ready([this] { scheduler().spawn_behind(checkpoint_task_, end_checkpoint_task); });
  }

  static void end_checkpoint_task(Task& task) noexcept {
    auto& ended = static_cast<CheckpointTask&>(task);
    const std::shared_ptr<Execution> self = std::move(ended.owner);
    const Status outcome = std::exchange(ended.work, std::nullopt)->wait();
    if (!outcome.ok()) self->stop_for_checkpoint(outcome);
    self->run_entries();
  }

  // Another process may have said by now that the program is saved.
  void stop_for_checkpoint(const Status& cause) {
    std::unique_lock lock(mutex_);
    if (failure_.code() == Code::cancelled && cause.code() != Code::cancelled) failure_ = {};
    stop(cause, std::move(lock));
  }

  void watch_snapshot_age() {
    // Under the lock, since the runtime may end as soon as the program has.
    const std::scoped_lock lock(mutex_);
    if (!has_ended_) call_at(pauses().check_snapshot_age(), &Execution::watch_snapshot_age);
  }

  // A stop pauses the strands. This is for when their runs do not end in time.
  void end_grace() {
    constexpr std::chrono::milliseconds next_try{100};
    std::unique_lock lock(mutex_);
    if (!failure_.ok() || has_ended_) return;
    if (is_saving_ || !pauses().can_abandon_step())
      return call_at(scheduler().now() + next_try, &Execution::end_grace);
    has_abandoned_step_ = true;
    const bool is_alone = runtime_.processes() == 1;
    stop(checkpointer_->stopped(), std::move(lock));
    // A kernel cannot be cancelled, and may outlast the job. With no other process to hear from,
    // the save need not wait for it.
    if (is_alone) std::ignore = checkpointer_->save_snapshot(true);
  }

  // Whether the caller was the last of its entry. Each acquire pairs with the others' releases, so
  // the last sees all that they did.
  bool leave() noexcept { return unfinished_.fetch_sub(1, std::memory_order_acq_rel) == 1; }

  // As `leave`. The other strands may have been counting on this one.
  bool end_strand(const ActiveStrand& strand) noexcept {
    ensemble_->has_ended[strand.index] = !strand.is_paused;
    if (strands_.size() > 1) services_.note_strand_end();
    return leave();
  }

  Future<Outputs> launch(std::size_t strand, const ProgramGraph& graph, std::vector<Tensor> feeds,
                         std::uint64_t step) {
    program_->mapped_files->check_unchanged();
    // A strand that took turns at a variable could hold it while it waited for another strand's
    // key.
    return services_.run_in_strand(
        graph.graph, std::move(feeds),
        {.step = step, .is_ordered = strands_.size() == 1, .deadline = options_.deadline},
        {ensemble_, strand, graph.outputs.size()});
  }

  // Whether the caller came second. Its acquire pairs with the first one's release.
  static bool meet(ActiveStrand& strand) noexcept {
    return strand.met.exchange(true, std::memory_order_acq_rel);
  }

  static void resume(Task& task) noexcept {
    auto& strand = static_cast<ActiveStrand&>(task);
    const std::shared_ptr<Execution> self = std::move(strand.owner);
    if (self->drive(strand) && self->end_strand(strand)) self->run_entries();
  }

  void finish_run(ActiveStrand& strand) try { strand.runner.finish(*strand.run); } catch (...) {
    if (strand.run->wait().ok()) has_counted_all_runs_ = false;
    throw;
  }

  // The copying counts as part of the run before it, so no snapshot falls between the two. If this
  // gives true, `resume` now has the strand.
  bool start_copying(ActiveStrand& strand) {
    const Graph* const graph = strand.runner.take_due_copy();
    if (graph == nullptr) return false;
    has_counted_all_runs_ = false;
    const Future<Outputs> copying = services_.run_apart(*graph);
    strand.copying = copying;
    resume_after(copying, strand, shared_from_this());
    return true;
  }

  void finish_copying(ActiveStrand& strand) {
    std::ignore = std::exchange(strand.copying, std::nullopt)->get();
    has_counted_all_runs_ = true;
  }

  void resume_after(const Future<Outputs>& run, ActiveStrand& strand,
                    std::shared_ptr<Execution> self) {
    strand.owner = std::move(self);
    // Relaxed: on_ready publishes it to the callback.
    strand.met.store(false, std::memory_order_relaxed);
    run.on_ready([&strand] {
      if (meet(strand)) resume(strand);
    });
    // A strand whose runs keep ending at once must not keep this thread, which may be the host's.
    if (meet(strand)) scheduler().spawn_behind(strand, resume);
  }

  // True if the strand has ended or paused. False if `resume` now has it, and the caller must leave
  // it alone.
  bool drive(ActiveStrand& strand) noexcept try {
    if (strand.copying) {
      finish_copying(strand);
    } else if (strand.run) {
      finish_run(strand);
      if (start_copying(strand)) return false;
    }
    if (checkpointer_) pauses().record(strand.index, strand.runner.position());
    if (!publish(strand, std::nullopt)) return true;
    if (checkpointer_ && pauses().wants_pause(strand.index)) call_pause();
    strand.is_paused = false;
    if (strand.runner.done()) {
      gate_->note_done(strand.index);
      return true;
    }
    // A strand that must wait may be resumed before `ask` has returned.
    strand.owner = shared_from_this();
    const StrandGate::Answer answer = std::shared_ptr(gate_)->ask(strand.index);
    if (answer == StrandGate::Answer::wait) return false;
    std::shared_ptr<Execution> self = std::move(strand.owner);
    strand.is_paused = answer == StrandGate::Answer::pause;
    if (strand.is_paused) return true;
    const Future<Outputs> run =
        strand.runner.start(std::bind_front(&Execution::launch, this, strand.index));
    gate_->note_started(strand.index);
    if (!publish(strand, run)) run.cancel();
    strand.runner.prefetch();
    resume_after(run, strand, std::move(self));
    return false;
  } catch (...) {
    stop(caught_status());
    return true;
  }

  // Shows `stop` what to cancel. False if it has been called already.
  bool publish(ActiveStrand& strand, std::optional<Future<Outputs>> run) {
    const std::scoped_lock lock(mutex_);
    strand.run.swap(run);
    return failure_.ok();
  }

  // Only the first cause is kept: the later ones are mostly the cancellations that it brings about.
  void stop(Status cause) { stop(std::move(cause), std::unique_lock(mutex_)); }

  void stop(Status cause, std::unique_lock<std::mutex> lock) {
    if (!failure_.ok()) return;
    failure_ = std::move(cause);
    std::vector<Future<Outputs>> runs;
    for (const ActiveStrand& strand : strands_) {
      if (strand.run) runs.push_back(*strand.run);
    }
    const std::shared_ptr<StrandGate> gate = gate_;
    lock.unlock();
    if (gate) gate->stop();
    for (const Future<Outputs>& run : runs) run.cancel();
  }

  // Strands that were stopped have got unequally far, and values may be unreceived. A later program
  // must meet neither.
  void reset_keys() {
    std::unordered_set<Meeting, Meeting::Hash> keys;
    for (const ProgramGraph& graph : program_->graphs) {
      const std::vector<Meeting>& meetings = GraphData::of(graph.graph)->waits.meetings;
      keys.insert(meetings.begin(), meetings.end());
    }
    services_.reset_keys(std::move(keys),
                         {Code::cancelled, "the program that uses this key has ended"});
  }

  void settle() noexcept {
    std::unique_lock lock(mutex_);
    const Status outcome = failure_;
    has_ended_ = true;
    lock.unlock();
    if (!checkpointer_) return conclude(outcome);
    const Future<Status> ending = end_saving(outcome);
    ending.on_ready([self = weak_from_this().lock(), ending] { self->conclude(ending.get()); });
  }

  // After a loss, the variables may still be as the last whole run left them, and so spare the job
  // the steps since the snapshot. Strands side by side stop at no common point, and a failed run
  // may have taken a value that was waiting for it.
  [[nodiscard]] bool can_salvage(const Status& outcome) {
    return memory_ && is_loss(outcome) && ensemble_ && ensemble_->has_ended.size() == 1 &&
           !ensemble_->has_failed_midway && has_counted_all_runs_ &&
           balance_of(graphs_.runners()).backlogs().empty();
  }

  // Gives the program's outcome, once the save that may be under way has ended.
  Future<Status> end_saving(Status outcome) {
    try {
      if (can_salvage(outcome)) {
        const Future<void> salvaged = checkpointer_->salvage();
        co_await salvaged;
      }
    } catch (...) {
      // The failure is ignored: the job then goes back to its snapshot.
    }
    const Future<Status> saving = outcome_of(checkpointer_->latest_save());
    const Status saved = co_await saving;
    co_return !saved.ok() && (outcome.ok() || outcome.code() == Code::cancelled) ? saved : outcome;
  }

  void conclude(Status outcome) noexcept {
    ProgramResult own;
    try {
      // The outputs may be copied from mapped files, which must be whole before that, and after.
      if (outcome.ok()) program_->mapped_files->check_unchanged();
      if (outcome.ok()) own = graphs_.result();
      if (outcome.ok()) program_->mapped_files->check_unchanged();
    } catch (...) {
      outcome = caught_status();
    }
    const Future<ProgramResult> agreed = sync_.conclude(outcome, std::move(own));
    agreed.on_ready([self = weak_from_this().lock(), agreed] {
      agreed.wait().ok() ? self->save_weights_if_asked(agreed) : self->save_if_abandoned(agreed);
    });
  }

  void save_weights_if_asked(const Future<ProgramResult>& agreed) noexcept try {
    if (!options_.weights_file) return publish_result(agreed, {});
    const Future<void> saved =
        save_weights(*program_, runtime_, sync_.scope(), *options_.weights_file, graphs_.tables());
    saved.on_ready(
        [self = shared_from_this(), agreed, saved] { self->publish_result(agreed, saved.wait()); });
  } catch (...) {
    publish_result(agreed, caught_status());
  }

  // Any process may be the one that was asked to stop, or whose deadline has passed.
  void save_if_abandoned(const Future<ProgramResult>& agreed) noexcept try {
    const Status outcome = agreed.wait();
    const bool is_late = outcome.code() == Code::deadline_exceeded;
    if (!options_.checkpoint || (outcome.code() != Code::cancelled && !is_late))
      return publish_result(agreed, outcome);
    const Future<bool> saved = checkpointer_->save_snapshot(
        has_abandoned_step_ ||
        (is_late && options_.deadline && scheduler().now() >= *options_.deadline));
    saved.on_ready([self = shared_from_this(), agreed, outcome, saved, is_late] {
      Status cause = saved.wait();
      if (cause.ok()) cause = saved.get() && !is_late ? self->checkpointer_->stopped() : outcome;
      self->publish_result(agreed, cause);
    });
  } catch (...) {
    publish_result(agreed, caught_status());
  }

  void publish_result(const Future<ProgramResult>& agreed, const Status& outcome) noexcept try {
    if (checkpointer_) checkpointer_->close(outcome);
    if (outcome.ok()) services_.warn_of_unreceived(balance_of(graphs_.runners()).backlogs());
    reset_keys();
    outcome.ok() ? promise_.set_value(graphs_.with_predictions(agreed.get()))
                 : promise_.set_error(outcome);
  } catch (...) {
    promise_.set_error(caught_status());
  }

  std::shared_ptr<const ProgramDefinition> program_;
  Runtime& runtime_;
  JobServices services_{runtime_};
  ProgramRunOptions options_;
  ProcessSync sync_;
  /// Null unless the job may heal.
  std::shared_ptr<RunMemory> memory_;
  GraphSet graphs_;
  std::optional<MetricsFile> metrics_;
  std::optional<Checkpointer> checkpointer_;
  CheckpointTask checkpoint_task_;
  StrandRunner::Report report_;
  std::mutex report_mutex_;
  Promise<ProgramResult> promise_;
  std::size_t next_entry_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  /// False if a run has succeeded, and the checkpointer has not been told.
  std::atomic<bool> has_counted_all_runs_ = true;
  std::shared_ptr<Ensemble> ensemble_;
  std::vector<std::size_t> alternation_;
  /// Where the strands and their keys stood when no run was last in flight.
  std::vector<StrandPosition> from_;
  KeyBalance balance_;

  std::mutex mutex_;
  std::deque<ActiveStrand> strands_;
  Status failure_;
  std::shared_ptr<StrandGate> gate_;
  bool is_saving_ = false;
  bool has_abandoned_step_ = false;
  bool has_ended_ = false;

  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  std::optional<std::stop_callback<std::function<void()>>> on_regroup_;
};

}  // namespace

PreparedProgram prepare_program(const Program& program, Runtime& runtime, ProgramRunOptions options,
                                std::shared_ptr<RunMemory> memory) {
  const std::shared_ptr<const ProgramDefinition>& definition = ProgramDefinition::of(program);
  ProcessSync sync(JobServices(runtime).cluster());
  std::shared_ptr<Execution> execution;
  Status outcome;
  try {
    if (runtime.process() == 0) program.check_destinations(options);
    definition->mapped_files->check_unchanged();
    execution = std::make_shared<Execution>(definition, runtime, std::move(options), sync,
                                            std::move(memory));
  } catch (...) {
    outcome = caught_status();
  }
  const Future<Contents> begun = execution ? sync.begin(*definition, outcome, execution->summary(),
                                                        execution->graphs().contents())
                                           : sync.begin(*definition, outcome, "", {});
  const Future<void> agreed = begun.then([execution](const Contents& all) {
    execution->graphs().learn(all);
    return execution->find_start();
  });
  return {agreed, [execution] { return execution->start(); }};
}

Future<ProgramResult> Program::run(Runtime& runtime, ProgramRunOptions options) const try {
  const PreparedProgram prepared = prepare_program(*this, runtime, std::move(options));
  prepared.agreed.get();
  return prepared.start();
} catch (...) {
  throw Error(caught_status());
}

}  // namespace rondo
