#include "runtime/run/watchdog.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "graph/rehearsal.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_described = 64;

// The rendezvous as a rehearsal's surroundings. A channel is named by its scope. Without an
// ensemble the host may yet supply any participant, so only a cycle among the runs holds anybody
// up.
class Pending final : public Surroundings {
 public:
  Pending(const Rendezvous& rendezvous, const Ensemble* ensemble, std::span<Run* const> runs)
      : rendezvous_(rendezvous), ensemble_(ensemble) {
    for (const Run* run : runs) {
      for (const CollectiveJob& each : run->plan.collectives) {
        if (each.channel && each.channel->span) spanning_[each.channel->scope] = each.channel.get();
      }
    }
    if (ensemble == nullptr) return;
    strands_runs_.resize(ensemble->has_ended.size());
    for (std::size_t run = 0; run < runs.size(); ++run)
      strands_runs_[runs[run]->request().strand.index] = run;
  }

  [[nodiscard]] bool is_over(const InstanceName& name) const override {
    const Instance* instance = find(name);
    // Other processes' participants have no instance here. Their numbers tell who has come.
    return instance != nullptr ? instance->is_over() : !spanning_.contains(name.channel);
  }

  [[nodiscard]] bool comes_anyway(const InstanceName& name,
                                  std::size_t participant) const override {
    const Instance* const instance = find(name);
    const Channel& channel = instance != nullptr ? *instance->channel : *spanning_.at(name.channel);
    if (ensemble_ == nullptr || name.number < channel.uses[participant]) return true;
    // A strand that is between runs is about to start another.
    const auto strand = ensemble_->participants.find(channel.meeting, participant);
    return strand && !strands_runs_[*strand] && !ensemble_->has_ended[*strand];
  }

  [[nodiscard]] std::optional<std::size_t> comes_after(const Meeting& meeting,
                                                       std::size_t participant) const override {
    const auto strand = ensemble_->participants.find(meeting, participant);
    return strand ? strands_runs_[*strand] : std::nullopt;
  }

 private:
  [[nodiscard]] const Instance* find(const InstanceName& name) const {
    return rendezvous_.find({name.channel, static_cast<std::uint64_t>(name.number)});
  }

  const Rendezvous& rendezvous_;
  const Ensemble* ensemble_;
  /// By scope.
  std::map<std::uint64_t, const Channel*> spanning_;
  std::vector<std::optional<std::size_t>> strands_runs_;
};

// Gives whether any were stuck.
bool fail_if_stuck(const Rendezvous& rendezvous, const Ensemble* ensemble,
                   std::span<Run* const> runs) {
  std::vector<RehearsedRun> rehearsed;
  rehearsed.reserve(runs.size());
  for (const Run* run : runs) {
    rehearsed.push_back({run->plan.written, run->exchanges.instances(), run->turns.variables(),
                         run->request().vote_context.has_value()});
  }
  const Rehearsal rehearsal(rehearsed, Pending(rendezvous, ensemble, runs));

  std::vector<Run*> stuck;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (rehearsal.is_stuck_at_key(index)) stuck.push_back(runs[index]);
  }
  if (stuck.empty()) return false;
  const Status verdict = rehearsal.verdict();
  for (Run* run : stuck) run->fail(verdict);
  return true;
}

// The runs of each ensemble, in the order in which the ensembles are first met.
std::vector<std::vector<Run*>> by_ensemble(std::span<Run* const> runs) {
  std::vector<std::vector<Run*>> ensembles;
  std::map<const Ensemble*, std::size_t> places;
  for (Run* run : runs) {
    const Ensemble* const ensemble = run->request().strand.ensemble.get();
    if (ensemble == nullptr) continue;
    const auto [place, is_new] = places.try_emplace(ensemble, ensembles.size());
    if (is_new) ensembles.emplace_back();
    ensembles[place->second].push_back(run);
  }
  return ensembles;
}

std::vector<Run*> runs_of(const std::vector<HeldRun>& held) {
  std::vector<Run*> runs(held.size());
  std::ranges::transform(held, runs.begin(), &HeldRun::get);
  return runs;
}

std::vector<std::string> describe_waits(const Run& run) {
  constexpr std::size_t most_waits = 16;
  std::vector<std::string> lines;
  run.exchanges.describe_waits(lines, most_waits);
  run.turns.describe_waits(lines, most_waits);
  return lines;
}

// A line for each task or user's kernel that was also under way at the last look, `period` ago.
std::vector<std::string> look_at_host_code(Run& run, Duration period) {
  constexpr std::uint64_t most_looks = (1U << SegmentState::look_bits) - 1;
  std::vector<std::string> lines;
  for (SegmentState& segment : run.segments) {
    std::uint64_t watched = segment.watched.load(std::memory_order_relaxed);
    const std::uint64_t looks = watched & most_looks;
    if (watched == 0 || looks == most_looks ||
        !segment.watched.compare_exchange_strong(watched, watched + 1) || looks == 0) {
      continue;
    }
    const Job& job = run.plan.jobs[(watched >> SegmentState::look_bits) - 1];
    lines.push_back(
        fmt::format("{} has not ended after {:g} s; it is slow or blocked, or has left "
                    "work to finish later that does not settle",
                    describe(run.plan.graph->nodes[job.node], job.device->device()),
                    to_seconds(period) * static_cast<double>(looks)));
  }
  return lines;
}

std::string describe_in_flight(std::span<Run* const> runs) {
  std::string text = counted(runs.size(), "run") + " in flight";
  for (const Run* run : runs.first(std::min(runs.size(), most_described))) {
    const std::vector<std::string> waits = describe_waits(*run);
    text += fmt::format("\n  {}{}", run->name(), waits.empty() ? "" : " waits for");
    for (const std::string& wait : waits) text += "\n    " + wait;
  }
  if (runs.size() > most_described)
    text += fmt::format("\n  and {} more", runs.size() - most_described);
  return text;
}

Status overdue(const Run& run, const std::vector<std::string>& waits) {
  std::string message = fmt::format("{} passed its deadline{}", run.name(),
                                    waits.empty() ? "" : " while it waited for");
  for (const std::string& wait : waits) message += "\n  " + wait;
  return {Code::deadline_exceeded, message};
}

}  // namespace

Watchdog::Watchdog(Scheduler& scheduler, Rendezvous& rendezvous, RunTable& runs,
                   const Logger& logger)
    : scheduler_(scheduler),
      rendezvous_(rendezvous),
      runs_(runs),
      logger_(logger),
      stall_alarm_(scheduler, [this] { rendezvous_.call([this] { report_host_code(); }); }),
      deadline_alarm_(scheduler, [this] { rendezvous_.call([this] { sweep_deadlines(); }); }),
      deadlock_alarm_(scheduler, [this] { look_if_changed(); }) {
  scheduler.when_idle([this] { on_idle(); });
}

void Watchdog::watch(Run& run) {
  if (!stall_alarm_.is_set()) stall_alarm_.ring_by(scheduler_.now() + rendezvous_.stall_after());
  if (run.request().deadline) watch_deadline(run);
}

void Watchdog::report_host_code() {
  const std::vector<HeldRun> held = runs_.hold_all();
  std::size_t reported = 0;
  for (const HeldRun& run : held) {
    for (const std::string& line : look_at_host_code(*run, rendezvous_.stall_after())) {
      if (++reported <= most_described) logger_.write(LogLevel::warning, "{}", line);
    }
  }
  if (!held.empty()) stall_alarm_.ring_by(scheduler_.now() + rendezvous_.stall_after());
}

void Watchdog::watch_deadline(Run& run) {
  const Instant deadline = *run.request().deadline;
  if (deadline > scheduler_.now()) return deadline_alarm_.ring_by(deadline);
  // Short runs would each end before the alarm could catch one.
  if (!run.request().strand.ensemble) return run.fail(overdue(run, {}));
  rendezvous_.call(
      [this, held = std::shared_ptr<Run>(runs_.hold(run.request().id))] { sweep_deadlines(); });
}

std::string Watchdog::describe_runs() const {
  return describe_in_flight(runs_of(runs_.hold_all())) + '\n';
}

void Watchdog::sweep_deadlines() {
  const std::vector<HeldRun> held = runs_.hold_overdue(scheduler_.now());
  // A program reports whichever of its runs ends first, so all of them get one account, also
  // those that start after the deadline.
  for (const std::vector<Run*>& runs : by_ensemble(runs_of(held))) {
    Status& cause = runs.front()->request().strand.ensemble->overdue;
    if (cause.ok()) {
      cause = {Code::deadline_exceeded,
               "the program passed its deadline with " + describe_in_flight(runs)};
    }
    for (Run* run : runs) run->fail(cause);
  }
  for (const HeldRun& run : held) {
    if (!run->request().strand.ensemble) run->fail(overdue(*run, describe_waits(*run)));
  }
  if (const auto next = runs_.next_deadline()) deadline_alarm_.ring_by(*next);
}

// A look is taken as soon as the pool has nothing to do. The alarm is for a pool that other work
// keeps busy. Neither is evidence: they only choose when to look. Both hold back as runs pile up,
// so that looking at all of them costs a constant for each.
void Watchdog::note_change() noexcept {
  if (changes_.fetch_add(1) > 0) return;
  deadlock_alarm_.ring_by(scheduler_.now() + 100ms + runs_.size() * 50us);
}

void Watchdog::on_idle() {
  const std::size_t changes = changes_.load();
  if (changes > 0 && 4 * changes >= runs_.size()) look_if_changed();
}

void Watchdog::look_if_changed() {
  if (changes_.exchange(0) > 0) rendezvous_.call([this] { break_deadlocks(); });
}

void Watchdog::break_deadlocks() {
  if (rendezvous_.instance_count() == 0) return;
  const std::vector<HeldRun> held = runs_.hold_all();
  std::vector<Run*> runs = runs_of(held);
  std::erase_if(runs, [](const Run* run) { return !run->exchanges.may_wait(); });
  if (fail_if_stuck(rendezvous_, nullptr, runs)) return note_change();
  for (const std::vector<Run*>& strands : by_ensemble(runs))
    fail_if_stuck(rendezvous_, strands.front()->request().strand.ensemble.get(), strands);
}

}  // namespace rondo
