// What a modelled job must do and must not, judged by what has really happened to its processes.

#include <algorithm>
#include <bit>
#include <utility>

#include "healing/modelled_job.hpp"

namespace rondo::stress {
namespace {

Mask mask_of_ids(std::span<const ProcessId> ids) {
  Mask mask = 0;
  for (const ProcessId id : ids) mask |= mask_of(id);
  return mask;
}

Mask newcomers_of(const JobView& view) {
  return mask_of_ids(std::span(view.members).last(view.newcomers));
}

bool says(const Status& status, std::string_view words) {
  return status.message().find(words) != std::string::npos;
}

}  // namespace

// The store calls it after each new key, so a view is judged as it is decided.
void ModelledJob::follow_views() {
  if (ending_) return;
  Process* const proposer = std::exchange(caller_, nullptr);
  std::optional<JobView> next = record_.view(latest_.number + 1);
  caller_ = proposer;
  if (!next) return;
  if (keeps_story_) {
    tell("{} decides view {}: {:#b} with {} newcomers; {}",
         proposer != nullptr ? fmt::format("process {}", proposer->member.id()) : "the launcher",
         next->number, mask_of_ids(next->members), next->newcomers,
         next->ending ? next->ending->status.message() : to_string(next->losses));
  }
  check_nobody_is_wronged(*next);
  ending_ = next->ending;
  if (ending_) return;
  check_quorum(*next);
  owed_before_ = owed_a_future();
  for (const LostProcess& loss : next->losses) left_out_ |= mask_of(loss.id);
  latest_ = *std::move(next);
}

void ModelledJob::check_quorum(const JobView& next) {
  const Mask before = mask_of_ids(latest_.members);
  const Mask kept = before & mask_of_ids(next.members);
  // A process on another host that has been killed might as well be cut off.
  const Mask known_gone = withdrawn_ | (is_one_host_ ? ended_ : ended_ & ~killed_);
  const auto has_half_of = [&](Mask voters) {
    return 2 * std::popcount(kept & voters) >= std::popcount(voters & (kept | ~known_gone));
  };
  if (!has_half_of(before) && !has_half_of(before & ~newcomers_of(latest_)))
    flag("minority goes on", fmt::format("in view {}", next.number));
  if (next.members.size() < rules_.min_processes)
    flag("below the floor", fmt::format("in view {}", next.number));
  if ((mask_of_ids(next.members) & left_out_) != 0)
    flag("two sides", fmt::format("view {} has a process that was left out", next.number));
  Mask reported = 0;
  for (const LostProcess& loss : next.losses) {
    reported |= mask_of(loss.id);
    if (loss.account.find("killed") != std::string::npos && (ended_ & mask_of(loss.id)) == 0)
      flag("false death", loss.account);
  }
  if (reported != (before & ~kept)) flag("unreported loss", fmt::format("in view {}", next.number));
}

// The members of the latest view that no fault has touched, if they are enough to go on.
Mask ModelledJob::owed_a_future() const {
  const Mask members = mask_of_ids(latest_.members);
  const bool are_deaths_known = rules_.has_launcher && has_only_kills_;
  const bool has_wrong_one = std::ranges::any_of(
      latest_.members, [this](ProcessId id) { return processes_[id].is_wrong; });
  const bool knows_the_program = std::ranges::any_of(latest_.members, [this](ProcessId id) {
    return id < founders_ || processes_[id].has_started;
  });
  if (has_wrong_one && !knows_the_program) return 0;
  // If a start fails, nothing tells which newcomer is to blame.
  const std::optional<ModelledRestart>& restart = attempts_.back().restart;
  const bool may_fail = has_wrong_one || (restart && !restart->lost_variable.empty());
  const Mask suspects = are_deaths_known && !may_fail ? 0 : newcomers_of(latest_);
  const Mask healthy = members & ~troubled_ & ~suspects;
  const bool is_enough = std::cmp_greater_equal(std::popcount(healthy), rules_.min_processes) &&
                         (are_deaths_known || 2 * std::popcount(healthy) > std::popcount(members));
  return is_enough ? healthy : 0;
}

void ModelledJob::check_nobody_is_wronged(const JobView& next) {
  const Mask owed = owed_a_future();
  if (owed == 0) return;
  if (next.ending) {
    const Status& status = next.ending->status;
    // Processes that fail to meet have no link, and so cannot tell which ways are broken.
    const bool may_be_futile = faults_ > 3 || (has_had_partition_ && !attempts_.back().restart);
    if (!status.ok() && !says(status, "is lost with its process") &&
        !(may_be_futile && says(status, "keeps happening")))
      flag("needless ending", status.message());
    return;
  }
  // Where only some ways are broken, either end of one may have to go.
  const Mask kept = mask_of_ids(latest_.members) & mask_of_ids(next.members);
  if (has_had_partition_ ? std::popcount(kept) < std::popcount(owed) : (owed & ~kept) != 0)
    flag("healthy process lost", to_string(next.losses));
}

void ModelledJob::check_restart(const Attempt& attempt) {
  const ModelledRestart& restart = *attempt.restart;
  Mask devices = 0;
  for (const ModelledMemory& offer : attempt.offers) devices |= offer.devices;
  const bool is_per_rank = training_.second() == ModelledTraining::Second::per_rank;
  const bool has_all = is_per_rank ? devices == training_.all_devices() : devices != 0;
  if (!restart.lost_variable.empty() && (has_all || !is_per_rank))
    flag("false loss of a variable", restart.lost_variable);
  const std::int64_t step = restart.step.value_or(attempt.saved_step.value_or(0));
  tell("view {} goes on from step {}", attempt.view.number, step);
  if (has_all && step < kept_step_ && &attempt == &attempts_.back()) {
    flag("lost work",
         fmt::format("the job goes back to step {}, though all had kept {}", step, kept_step_));
  }
  if (attempt.view.number == 0) return;
  if (restart.step) {
    coverage_.count(Section::membership_restarts,
                    step > kept_step_ ? "a step after the snapshot" : "the snapshot's step");
  } else if (attempt.saved_step || restart.lost_variable.empty()) {
    coverage_.count(Section::membership_restarts,
                    attempt.saved_step ? "a checkpoint" : "the start");
  }
}

void ModelledJob::check_exit(const Process& process, const Status& outcome) {
  if (outcome.ok()) {
    if (!has_right_result_) flag("false success", "no process has come to the end");
    return coverage_.count(Section::membership_endings, "done");
  }
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> causes{{
      {"has gone on without this process", "left out"},
      {"the store is out of reach", "without the store"},
      {"is in touch with only", "in the minority"},
      {"--min-processes", "below the floor"},
      {"keeps happening", "after futile changes"},
      {"is lost with its process", "without a variable"},
      {"has another program", "refused"},
      {"has not let this process in", "not let in"},
      {"no process is left", "with no member left"},
  }};
  const auto cause =
      std::ranges::find_if(causes, [&](const auto& each) { return says(outcome, each.first); });
  if (cause == causes.end() || faults_ == 0) return flag("unexplained ending", outcome.message());
  coverage_.count(Section::membership_endings, cause->second);
  // One that was right to stop is of no use to a member that wakes later, and reads its report.
  const bool is_behind =
      process.attempt != nullptr && process.attempt->view.number < latest_.number;
  if (((is_behind ? owed_before_ : owed_a_future()) & process.mask()) == 0) {
    troubled_ |= process.mask();
  } else if (!ending_ && !has_had_partition_) {
    flag("healthy process lost", outcome.message());
  }
}

void ModelledJob::check_end() {
  if (ending_) return;
  if (owed_a_future() != 0) flag("needless ending", "all have stopped, though enough were healthy");
  if (rules_.has_launcher && (mask_of_ids(latest_.members) & frozen_for_ever_ & ~ended_) == 0)
    flag("endless job", "the launcher has no ending to tell");
}

void ModelledJob::flag(std::string_view kind, const std::string& detail) {
  if (!violation_) violation_.emplace(kind, detail);
  keeps_story_ = false;
}

}  // namespace rondo::stress
