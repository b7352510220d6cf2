#include "waits.hpp"

#include <algorithm>

namespace rondo::stress {
namespace {

struct Premises {
  /// Whether a member that is not submitted comes all the same.
  bool missing_members_come = false;
  /// Whether failed runs and resets have ended their instances.
  bool failures_end_waits = false;
  /// Whether a run that has succeeded counts as ended, whatever it had to wait for.
  bool trusts_successes = false;
  /// A sender that failed may have sent its value first, which then goes on holding later sends.
  bool sent_values_linger = false;
  bool timeouts_pass = false;
};

// Lets every cell end that can, again and again until none does.
class Playthrough {
 public:
  Playthrough(const Ledger& ledger, Premises premises)
      : ledger_(ledger), premises_(premises), states_(ledger.cells().size()) {
    for (bool moved = true; moved;) {
      moved = false;
      for (std::size_t cell = 0; cell < states_.size(); ++cell) {
        if (states_[cell] == State::ended) continue;
        const State state = next_state(ledger.cells()[cell]);
        moved = moved || state != states_[cell];
        states_[cell] = state;
      }
    }
  }

  [[nodiscard]] bool ends(const RunEntry& run) const {
    for (std::size_t cell = run.first_cell; cell < run.end_cell; ++cell) {
      if (states_[cell] != State::ended) return false;
    }
    return true;
  }

  [[nodiscard]] bool is_stuck_at_key(const RunEntry& run) const {
    for (std::size_t cell = run.first_cell; cell < run.end_cell; ++cell) {
      if (states_[cell] == State::arrived && ledger_.cells()[cell].node->key) return true;
    }
    return false;
  }

  /// Whether the run gets to a trap that springs, or past an instance that cannot have succeeded.
  [[nodiscard]] bool fails(const RunEntry& run) const {
    for (std::size_t index = run.first_cell; index < run.end_cell; ++index) {
      const Cell& cell = ledger_.cells()[index];
      const Op op = cell.node->op;
      const bool lacks_member =
          meets_others(op) && op != Op::send && !ledger_.instances()[cell.instance].is_full();
      if (states_[index] == State::ended && (lacks_member || ledger_.springs(cell))) return true;
    }
    return false;
  }

 private:
  enum class State : std::uint8_t { blocked, arrived, ended };

  [[nodiscard]] State next_state(const Cell& cell) const {
    const RunEntry& run = ledger_.runs()[cell.run];
    if (run.has_failed() ? premises_.failures_end_waits : run.outcome && premises_.trusts_successes)
      return State::ended;
    const auto has_ended = [&](std::size_t other) { return states_[other] == State::ended; };
    if (!std::ranges::all_of(cell.needs, has_ended) || !std::ranges::all_of(cell.ahead, has_ended))
      return State::blocked;
    return may_go_on(cell) ? State::ended : State::arrived;
  }

  [[nodiscard]] bool may_go_on(const Cell& cell) const {
    if (!meets_others(cell.node->op) || is_over(cell.instance, false)) return true;
    if (cell.node->timeout && premises_.timeouts_pass) return true;
    return cell.node->op == Op::send &&
           (!cell.behind || is_over(*cell.behind, premises_.sent_values_linger));
  }

  [[nodiscard]] bool is_over(std::size_t instance, bool outlives_sender) const {
    const LedgerInstance& ledger_instance = ledger_.instances()[instance];
    const auto has_failed = [&](std::optional<std::size_t> cell) {
      return cell && ledger_.runs()[ledger_.cells()[*cell].run].has_failed();
    };
    const auto has_come = [&](std::optional<std::size_t> cell) {
      return cell ? states_[*cell] != State::blocked : premises_.missing_members_come;
    };
    const auto deciding =
        std::span(ledger_instance.cells).subspan(outlives_sender ? receiving_participant : 0);
    return std::ranges::all_of(ledger_instance.cells, has_come) ||
           (premises_.failures_end_waits &&
            (ledger_instance.was_reset || std::ranges::any_of(deciding, has_failed)));
  }

  const Ledger& ledger_;
  Premises premises_;
  std::vector<State> states_;
};

std::vector<bool> runs_that_end(const Ledger& ledger, Premises premises) {
  const Playthrough playthrough(ledger, premises);
  std::vector<bool> ends;
  for (const RunEntry& run : ledger.runs()) ends.push_back(playthrough.ends(run));
  return ends;
}

template <class Predicate>
std::optional<std::size_t> first_pending(const Ledger& ledger, Predicate wanted) {
  for (std::size_t run = 0; run < ledger.runs().size(); ++run) {
    if (!ledger.runs()[run].outcome && wanted(ledger.runs()[run])) return run;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::size_t> overdue_run(const Ledger& ledger) {
  if (ledger.all_settled()) return std::nullopt;
  // With nobody missing, a wait either ends or is a deadlock.
  const bool nobody_is_missing = ledger.open_instances() == 0;
  if (const auto stopped = first_pending(ledger, [&](const RunEntry& run) {
        return nobody_is_missing || run.was_cancelled || run.was_shut_down || run.submission.time ||
               run.submission.kind == Action::Kind::submit_unfed;
      })) {
    return stopped;
  }
  const Playthrough at_worst(ledger, {.failures_end_waits = true,
                                      .trusts_successes = true,
                                      .sent_values_linger = true,
                                      .timeouts_pass = true});
  const Playthrough at_best(
      ledger, {.missing_members_come = true, .failures_end_waits = true, .trusts_successes = true});
  return first_pending(ledger, [&](const RunEntry& run) {
    return at_worst.ends(run) || at_worst.fails(run) || at_best.is_stuck_at_key(run);
  });
}

std::vector<bool> runs_held_by_cycles(const Ledger& ledger) {
  std::vector<bool> held = runs_that_end(ledger, {.missing_members_come = true});
  held.flip();
  return held;
}

std::vector<bool> runs_that_can_end(const Ledger& ledger) {
  return runs_that_end(ledger, {.failures_end_waits = true});
}

}  // namespace rondo::stress
