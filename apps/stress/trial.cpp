#include "trial.hpp"

#include <fmt/core.h>

#include <atomic>
#include <deque>

#include "doorbell.hpp"
#include "lowering.hpp"
#include "runtime/engine.hpp"
#include "violation.hpp"
#include "waits.hpp"

namespace rondo::stress {
namespace {

using namespace std::chrono_literals;
using Kind = Action::Kind;

// Far more than a scenario that is squeezed needs otherwise.
constexpr std::size_t squeezable_bytes = std::size_t{4} << 20;

class Trial {
 public:
  Trial(const Scenario& scenario, const Setting& setting)
      : scenario_(scenario),
        scheduler_(*setting.scheduler),
        lowering_(scenario),
        graphs_(scenario.graphs.size()),
        ledger_(scenario),
        doorbell_(setting.scheduler) {
    const bool is_squeezed = std::ranges::count(scenario.script, Kind::squeeze, &Action::kind) > 0;
    runtime_ =
        start_runtime(scenario, setting,
                      {.memory_limit = is_squeezed ? squeezable_bytes : 0,
                       .stall_after = 1ms,
                       .log = [this](LogLevel, std::string_view message) { hear(message); }});
    memory_ = Engine::of(*runtime_).memory().shared_from_this();
  }

  Ledger play() && {
    for (const Action& action : scenario_.script) perform(action);
    if (runtime_) {
      check_leftovers();
      shut_down();
    }
    return std::move(ledger_);
  }

 private:
  struct Flight {
    /// Until its outcome is in the ledger.
    std::optional<Future<Outputs>> future;
    std::optional<Instant> deadline;
    /// Written before `settlements` is counted up.
    Instant end;
    std::atomic<int> settlements = 0;
  };

  void perform(const Action& action) {
    switch (action.kind) {
      case Kind::submit:
      case Kind::submit_unfed:
        return submit(action);
      case Kind::cancel:
      case Kind::cancel_all:
        return cancel(action);
      case Kind::reset:
        ledger_.reset(action);
        return runtime_->reset(lowering_.groups()[action.group], action.key);
      case Kind::pause:
        return pause(*runtime_, *action.time);
      case Kind::describe:
        return static_cast<void>(Engine::of(*runtime_).describe());
      case Kind::settle:
        return settle();
      case Kind::stall:
        return await_stall();
      case Kind::squeeze:
        return squeeze(action.spare_bytes);
      case Kind::release:
        return hoard_.clear();
      case Kind::shut_down:
        return shut_down();
    }
  }

  void submit(const Action& action) {
    std::optional<Graph>& graph = graphs_[action.graph];
    if (!graph) graph = lowering_.build(action.graph);
    std::vector<Tensor> feeds;
    if (action.kind == Kind::submit) feeds.push_back(Tensor::scalar(action.step));
    ledger_.submit(action).was_squeezed = !hoard_.empty();

    Flight& flight = flights_.emplace_back();
    if (action.time) flight.deadline = scheduler_.now() + *action.time;
    flight.future = runtime_->run(*graph, std::move(feeds), {.deadline = flight.deadline});
    flight.future->on_ready([this, &flight] {
      flight.end = scheduler_.now();
      ++flight.settlements;
      doorbell_.ring();
    });
    if (action.drops_graph) graph.reset();
  }

  // Enters in the ledger how runs have ended.
  void collect() {
    for (std::size_t run = 0; run < flights_.size(); ++run) {
      Flight& flight = flights_[run];
      if (!flight.future || flight.settlements == 0) continue;
      const Future<Outputs> future = *std::exchange(flight.future, std::nullopt);
      Outcome& outcome = ledger_.runs()[run].outcome.emplace(Outcome{future.wait()});
      outcome.was_past_deadline = flight.deadline && flight.end >= *flight.deadline;
      if (outcome.status.ok()) outcome.outputs = future.get();
    }
  }

  // Marks each run that is not known to have ended.
  void mark_pending(bool RunEntry::* mark) {
    collect();
    for (RunEntry& run : ledger_.runs()) run.*mark = run.*mark || !run.outcome;
  }

  void cancel(const Action& action) {
    for (std::size_t index = 0; index < flights_.size(); ++index) {
      RunEntry& run = ledger_.runs()[index];
      const bool is_named =
          run.submission.graph == action.graph && run.submission.step == action.step;
      if (!flights_[index].future || (action.kind == Kind::cancel && !is_named)) continue;
      run.was_cancelled = true;
      flights_[index].future->cancel();
    }
  }

  void settle() {
    const bool has_settled = doorbell_.wait_until([&] {
      collect();
      return !overdue_run(ledger_);
    });
    if (!has_settled)
      throw violation("hang", ledger_.name_of(*overdue_run(ledger_)) + " should have ended");
  }

  void hear(std::string_view message) {
    if (message.starts_with("stalled: ") && wants_stall_.exchange(false)) doorbell_.ring();
  }

  void await_stall() {
    wants_stall_ = true;
    const bool has_heard = doorbell_.wait_until([&] {
      collect();
      return !wants_stall_ || ledger_.all_settled();
    });
    if (!has_heard) throw violation("silent stall", "runs are pending, but no stall is reported");
  }

  void squeeze(std::size_t spare_bytes) {
    mark_pending(&RunEntry::was_squeezed);
    const std::size_t taken = memory_->bytes_in_use() + spare_bytes;
    const std::size_t wanted = squeezable_bytes - std::min(taken, squeezable_bytes);
    // The allocator gives powers of two exactly.
    for (std::size_t bytes = squeezable_bytes; bytes >= Buffer::alignment; bytes /= 2) {
      if ((wanted & bytes) == 0) continue;
      try {
        hoard_.push_back(memory_->allocator(0).allocate({DType::u8, {std::int64_t(bytes)}}));
      } catch (const Error&) {
        // This is ignored: a run has taken the memory meanwhile, which does as well.
      }
    }
  }

  void check_leftovers() {
    hoard_.clear();
    cancel({Kind::cancel_all});
    settle();
    const std::size_t instances = count_instances(*runtime_);
    if (instances != ledger_.open_instances()) {
      throw violation("leftover instances",
                      fmt::format("the rendezvous holds {}, but {} lack a member", instances,
                                  ledger_.open_instances()));
    }
    // Values that were never received, and variables, are the only memory that may be held.
    if (instances > 0) runtime_->reset(lowering_.groups()[0]);
    if (!scenario_.variables.empty()) runtime_->run(lowering_.build_eviction()).get();
    copy_outputs_to_host();
    // The thread that settled a future lets go of it a moment later.
    for (Duration time = 20us; memory_->bytes_in_use() > 0; time *= 2) {
      if (time > 8s)
        throw violation("leftover memory",
                        fmt::format("{} bytes are held", memory_->bytes_in_use()));
      pause(*runtime_, time);
    }
  }

  // Only now, so that a later run that writes over an earlier one's outputs is found out.
  void copy_outputs_to_host() {
    for (RunEntry& run : ledger_.runs()) {
      for (auto& output : run.outcome->outputs) {
        for (Component& component : output) {
          Tensor copy(component.tensor.dtype(), component.tensor.shape());
          std::copy_n(component.tensor.data(), copy.bytes(), copy.mutable_data());
          component.tensor = std::move(copy);
        }
      }
    }
  }

  void shut_down() {
    mark_pending(&RunEntry::was_shut_down);
    runtime_.reset();
    for (std::size_t run = 0; run < flights_.size(); ++run) {
      if (const int times = flights_[run].settlements; times != 1) {
        throw Violation("not settled once", fmt::format("{} has settled {} times after shutdown",
                                                        ledger_.name_of(run), times));
      }
    }
    collect();
    hoard_.clear();
    copy_outputs_to_host();
    if (const std::size_t bytes = memory_->bytes_in_use(); bytes > 0)
      throw Violation("leftover memory", fmt::format("{} bytes are held after shutdown", bytes));
  }

  Violation violation(std::string_view kind, const std::string& detail) {
    const Future<std::string> state = Engine::of(*runtime_).describe();
    if (!state.ready()) pause(*runtime_, 1s);
    return {kind, detail + "\n" + (state.ready() ? state.get() : "the rendezvous does not answer")};
  }

  const Scenario& scenario_;
  Scheduler& scheduler_;
  Lowering lowering_;
  std::vector<std::optional<Graph>> graphs_;
  Ledger ledger_;
  std::deque<Flight> flights_;
  Doorbell doorbell_;
  std::atomic<bool> wants_stall_ = false;
  std::shared_ptr<Memory> memory_;
  std::vector<Tensor> hoard_;
  /// Last, so that it ends before what its callbacks use. Null once it is shut down.
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace

Ledger play(const Scenario& scenario, const Setting& setting) try {
  return Trial(scenario, setting).play();
} catch (const Error& error) {
  throw Violation("unexpected error", error.what());
}

}  // namespace rondo::stress
