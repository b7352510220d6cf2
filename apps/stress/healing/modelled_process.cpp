// What one process of a modelled job does in its turns. All that spans processes is a row of votes.

#include <algorithm>

#include "core/fail.hpp"
#include "healing/modelled_job.hpp"
#include "program/healing/device_shares.hpp"
#include "program/healing/next_move.hpp"

namespace rondo::stress {

void ModelledJob::advance(Process& process) {
  if (process.stage == Stage::loading) {
    if (now_ < process.since) return;
    record_.note_ready(process.member.id());
    process.stage = Stage::applying;
    process.since = std::max(now_, process.since);
  } else if (process.stage == Stage::applying) {
    if (process.member.look_for_admission()) return enter_view(process);
    if (now_ - process.since > rules_.peer_timeout)
      withdraw(process, {Code::unavailable, "the job has not let this process in"});
  } else if (process.stage == Stage::changing) {
    if (process.change->step(now_, news_for(process))) enter_view(process);
  } else {
    await_votes(process);
  }
}

void ModelledJob::enter_view(Process& process) {
  if (!is_running(process)) return;
  const JobView& view = process.member.view();
  if (view.ending) return exit(process, view.ending->status);
  if (process.attempt != nullptr) process.outbox().has_closed = true;
  const auto known = std::ranges::find(attempts_, view.number,
                                       [](const Attempt& each) { return each.view.number; });
  const std::size_t size = view.members.size();
  process.attempt =
      known != attempts_.end()
          ? &*known
          : &attempts_.emplace_back(
                view, Spread(training_.devices(), 0, size, device_shares(view, first_shares_)),
                std::vector<Outbox>(size), std::vector<ModelledMemory>(size));
  if (process.attempt->view.members != view.members) {
    process.attempt = nullptr;
    ended_ |= process.mask();
    return flag("two sides", fmt::format("process {} has a view {} of its own", process.member.id(),
                                         view.number));
  }
  process.place = process.member.place();
  process.devices = process.answered = 0;
  for (const Device device : process.attempt->spread.devices_of(process.place))
    process.devices |= mask_of(device.index);
  process.has_link = process.has_started_here = false;
  vote(process, Stage::meeting);
}

void ModelledJob::vote(Process& process, Stage stage, std::uint64_t share, bool asks_to_regroup) {
  if (!is_running(process)) return;
  Outbox& outbox = process.outbox();
  ++outbox.votes;
  outbox.shares[outbox.votes % 2] = share;
  outbox.asks_to_regroup[outbox.votes % 2] = asks_to_regroup;
  process.stage = stage;
  process.since = now_;
  stir();
}

void ModelledJob::await_votes(Process& process) {
  static const Status loss = loss_of({Code::unavailable, "a process was lost"});
  const Attempt& attempt = *process.attempt;
  const int votes = process.outbox().votes;
  bool has_all = true;
  for (std::size_t place = 0; has_all && place < attempt.outboxes.size(); ++place) {
    const Outbox& outbox = attempt.outboxes[place];
    has_all = outbox.votes - ((outbox.missed & process.mask()) != 0 ? 1 : 0) >= votes &&
              reaches(attempt.view.members[place], process);
  }
  const bool is_lost = hears_of_loss(process);
  if (!has_all || (is_lost && random_.one_in(2))) {
    const bool must_look = !process.has_link && (faults_ > 0 || attempt.view.number > 0);
    if ((process.has_link && is_lost) || now_ - process.since >= rules_.peer_timeout ||
        (!process.has_link && has_all) || (must_look && is_outdated(record_, attempt.view)))
      end_attempt(process, loss);
    return;
  }
  switch (process.stage) {
    case Stage::meeting:
      process.has_link = true;
      process.attempt->offers[process.place] = process.memory;
      return vote(process, Stage::offering);
    case Stage::offering:
      return take_offers(process);
    case Stage::confirming:
      return begin_training(process);
    case Stage::stepping:
      return end_step(process);
    case Stage::pausing:
      return end_pause(process);
    default:
      if (!training_.is_right(process.part, process.devices))
        flag("wrong result", fmt::format("in process {}", process.member.id()));
      has_right_result_ = true;
      return end_attempt(process, {});
  }
}

bool ModelledJob::hears_of_loss(const Process& process) const {
  const Attempt& attempt = *process.attempt;
  for (std::size_t place = 0; faults_ > 0 && place < attempt.outboxes.size(); ++place) {
    const ProcessId id = attempt.view.members[place];
    if ((attempt.outboxes[place].has_given_up || (killed_ & mask_of(id)) != 0) &&
        reaches(id, process))
      return true;
  }
  return false;
}

void ModelledJob::take_offers(Process& process) {
  Attempt& attempt = *process.attempt;
  for (const ProcessId id : attempt.view.members) {
    if (!processes_[id].is_wrong) continue;
    return end_attempt(
        process, {Code::failed_precondition, fmt::format("process {} has another program", id)});
  }
  if (!attempt.restart) {
    attempt.restart = training_.hand_over(attempt.offers, attempt.spread);
    attempt.saved_step = saved_step_;
    check_restart(attempt);
  }
  const ModelledRestart& restart = *attempt.restart;
  if (restart.step) {
    process.memory.parts.push_back(restart.parts[process.place]);
  } else if (!attempt.saved_step && !restart.lost_variable.empty()) {
    return end_attempt(process,
                       {Code::unavailable, restart.lost_variable + " is lost with its process"});
  }
  vote(process, Stage::confirming);
}

void ModelledJob::begin_training(Process& process) {
  const Attempt& attempt = *process.attempt;
  process.memory.parts.clear();
  process.memory.devices = process.devices;
  if (attempt.restart->step) {
    process.part = attempt.restart->parts[process.place];
    process.part.is_state = true;
    process.memory.parts.push_back(process.part);
    process.part.slots &= training_.slots_of(process.devices);
  } else {
    process.part = training_.undisturbed(attempt.saved_step.value_or(0), process.devices);
  }
  if (!training_.is_right(process.part, process.devices)) {
    return flag("wrong state", fmt::format("process {} goes on from a wrong step {}",
                                           process.member.id(), process.part.step));
  }
  kept_step_ = std::min(kept_step_, process.part.step);
  process.has_started = process.has_started_here = true;
  begin_step(process);
}

void ModelledJob::begin_step(Process& process) {
  if (process.part.step == training_.steps()) return vote(process, Stage::concluding);
  const auto is_ready = [this](ProcessId id) { return record_.is_ready(id); };
  // A store that fails only keeps newcomers out.
  const bool has_newcomer =
      process.place == 0 && processes_.size() > founders_ + latest_.admitted.size() &&
      (without_store_ & process.mask()) == 0 &&
      std::ranges::any_of(record_.applicants(process.attempt->view), is_ready);
  vote(process, Stage::stepping, training_.begin_step(process.part, process.devices), has_newcomer);
}

void ModelledJob::end_step(Process& process) {
  const int parity = process.outbox().votes % 2;
  std::uint64_t sum = 0;
  for (const Outbox& outbox : process.attempt->outboxes) sum += outbox.shares.at(parity);
  process.is_regrouping = process.attempt->outboxes[0].asks_to_regroup.at(parity);
  ModelledTraining::end_step(process.part, sum);
  if (!process.is_regrouping && process.part.step % steps_a_snapshot_ != 0)
    return begin_step(process);
  if (plant_ == MembershipPlant::snapshot_is_dropped_before_vote) process.memory.parts.clear();
  vote(process, Stage::pausing);
}

void ModelledJob::end_pause(Process& process) {
  if (process.is_regrouping) {
    return end_attempt(process,
                       loss_of({Code::unavailable, "the job has paused to let a process join"}));
  }
  process.memory.parts.assign(1, process.part);
  if (process.attempt == &attempts_.back()) kept_step_ = std::max(kept_step_, process.part.step);
  if (has_checkpoint_ && process.place == 0 && process.part.step % 2 == 0)
    saved_step_ = std::max(saved_step_.value_or(0), process.part.step);
  begin_step(process);
}

void ModelledJob::end_attempt(Process& process, const Status& outcome) {
  if (!is_running(process)) return;
  const bool is_half_done = process.stage == Stage::stepping && process.devices != 0 &&
                            training_.second() != ModelledTraining::Second::none &&
                            plant_ != MembershipPlant::half_done_state_is_kept;
  if (process.has_started_here && !is_half_done) {
    process.memory.parts.push_back(process.part);
    if (plant_ == MembershipPlant::part_has_wrong_step && process.part.step < training_.steps())
      ++process.memory.parts.back().step;
  }
  const NextMove move =
      next_move(process.attempt->view, process.place, outcome,
                process.has_link && hears_of_loss(process), process.has_started_here);
  if (move == NextMove::withdraw) return withdraw(process, outcome);
  if (move == NextMove::end_job) {
    process.member.end_job({outcome, process.has_started});
    return exit(process, outcome);
  }
  tell("process {} gives up on view {}, {} a link: {}", process.member.id(),
       process.attempt->view.number, process.has_link ? "with" : "without", outcome.message());
  process.outbox().has_given_up = true;
  process.outbox().has_closed = !process.has_link;
  process.stage = Stage::changing;
  process.change.emplace(process.member, rules_,
                         Setback{outcome, process.has_started_here, process.has_started}, now_);
  stir();
}

std::vector<PeerNews> ModelledJob::news_for(Process& process) const {
  if (!process.has_link) return {};
  const Attempt& attempt = *process.attempt;
  std::vector<PeerNews> all(attempt.outboxes.size());
  for (std::size_t place = 0; place < all.size(); ++place) {
    const Outbox& outbox = attempt.outboxes[place];
    const ProcessId id = attempt.view.members[place];
    const bool has_ended = (ended_ & mask_of(id)) != 0;
    const bool is_heard = reaches(id, process);
    if (outbox.has_given_up && is_heard) process.answered |= mask_of(id);
    PeerNews& news = all[place];
    news = {.has_answered = (process.answered & mask_of(id)) != 0,
            .has_departed =
                is_heard && has_ended && (killed_ & mask_of(id)) == 0 && !outbox.has_given_up,
            .is_disconnected = is_heard && (has_ended || outbox.has_closed),
            .has_exited = is_one_host_ && has_ended};
    if (plant_ == MembershipPlant::silence_is_told_as_exit && news.is_silent())
      news.has_exited = true;
    if (plant_ == MembershipPlant::answers_are_dropped && place == 0) news.has_answered = false;
  }
  return all;
}

void ModelledJob::withdraw(Process& process, const Status& cause) {
  if (!is_running(process)) return;
  troubled_ |= process.mask();
  withdrawn_ |= process.mask();
  record_.note_gone(process.member.id(), "could not join: " + cause.message());
  exit(process, cause);
}

void ModelledJob::exit(Process& process, const Status& outcome) {
  if (!is_running(process)) return;
  tell("process {} exits: {}", process.member.id(), outcome.ok() ? "done" : outcome.message());
  check_exit(process, outcome);
  ended_ |= process.mask();
  stir();
}

}  // namespace rondo::stress
