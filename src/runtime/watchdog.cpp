#include "runtime/watchdog.hpp"

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "graph/rehearsal.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;

// The rendezvous as a rehearsal's surroundings. A channel is named by its scope.
class Pending final : public Surroundings {
 public:
  Pending(const Rendezvous& rendezvous, bool host_may_join)
      : rendezvous_(rendezvous), host_may_join_(host_may_join) {}

  [[nodiscard]] bool is_over(const InstanceName& name) const override {
    const Instance* instance = find(name);
    return instance == nullptr || !instance->failure.ok();
  }

  [[nodiscard]] bool comes_anyway(const InstanceName& name, std::size_t seat) const override {
    return host_may_join_ || name.number < find(name)->channel->uses[seat];
  }

 private:
  [[nodiscard]] const Instance* find(const InstanceName& name) const {
    return rendezvous_.find({name.channel, static_cast<std::uint64_t>(name.number)});
  }

  const Rendezvous& rendezvous_;
  bool host_may_join_;
};

// Gives whether any were stuck. With `host_may_join`, only a cycle among these runs holds anybody
// up. Without, they are the whole of an ensemble, which is stuck if none of them can end.
bool fail_if_stuck(const Rendezvous& rendezvous, const std::vector<Run*>& runs,
                   bool host_may_join) {
  std::vector<RehearsedRun> rehearsed;
  rehearsed.reserve(runs.size());
  for (const Run* run : runs) rehearsed.push_back(run->rehearsed());
  const Rehearsal rehearsal(rehearsed, Pending(rendezvous, host_may_join));

  std::vector<Run*> stuck;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (!host_may_join && rehearsal.ends(index)) return false;
    if (rehearsal.is_stuck_at_key(index)) stuck.push_back(runs[index]);
  }
  if (stuck.empty()) return false;
  const Status verdict = rehearsal.verdict();
  for (Run* run : stuck) run->fail(verdict);
  return true;
}

Status overdue(const Run& run, const std::vector<std::string>& waits) {
  std::string message = fmt::format("{} passed its deadline{}", run.name(),
                                    waits.empty() ? "" : " while it waited for");
  for (const std::string& wait : waits) message += "\n  " + wait;
  return {Code::deadline_exceeded, message};
}

}  // namespace

Watchdog::Watchdog(Scheduler& scheduler, Rendezvous& rendezvous, RunTable& runs)
    : scheduler_(scheduler),
      rendezvous_(rendezvous),
      runs_(runs),
      deadline_alarm_(scheduler, [this] { rendezvous_.call([this] { sweep_deadlines(); }); }),
      deadlock_alarm_(scheduler, [this] { look_if_changed(); }) {
  scheduler.when_idle([this] { on_idle(); });
}

void Watchdog::watch_deadline(Run& run) {
  const Instant deadline = *run.request().deadline;
  // Short runs would each end before the alarm could catch one.
  if (deadline <= scheduler_.now()) return run.fail(overdue(run, {}));
  deadline_alarm_.ring_by(deadline);
}

std::string Watchdog::describe_runs() const {
  constexpr std::size_t most_described = 64;
  const std::vector<HeldRun> held = runs_.hold_all();
  std::string text = counted(held.size(), "run") + " in flight\n";
  for (const HeldRun& run : std::span(held).first(std::min(held.size(), most_described))) {
    const std::vector<std::string> waits = run->describe_waits();
    text += fmt::format("  {}{}\n", run->name(), waits.empty() ? "" : " waits for");
    for (const std::string& wait : waits) text += fmt::format("    {}\n", wait);
  }
  if (held.size() > most_described)
    text += fmt::format("  and {} more\n", held.size() - most_described);
  return text;
}

void Watchdog::sweep_deadlines() {
  for (const HeldRun& run : runs_.hold_overdue(scheduler_.now()))
    run->fail(overdue(*run, run->describe_waits()));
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
  std::vector<Run*> runs;
  for (const HeldRun& run : held) {
    if (run->may_wait()) runs.push_back(run.get());
  }
  if (fail_if_stuck(rendezvous_, runs, true)) return note_change();

  std::map<const Ensemble*, std::vector<Run*>> ensembles;
  for (Run* run : runs) {
    const Ensemble* const ensemble = run->request().ensemble.get();
    if (ensemble == nullptr) continue;
    std::vector<Run*>& lanes = ensembles[ensemble];
    lanes.push_back(run);
    if (lanes.size() == ensemble->lanes) fail_if_stuck(rendezvous_, lanes, false);
  }
}

}  // namespace rondo
