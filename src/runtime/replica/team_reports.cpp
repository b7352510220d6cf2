// A team's part in wait_reports.hpp: telling what its members here are blocked on, and failing the
// calls of those that are stuck. It all runs in the rendezvous. The looks go by the clock, so that
// members that are only quick to wait send nothing.

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <utility>

#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

constexpr std::chrono::milliseconds time_between_reports{20};
// A report goes to every process, so a large team waits longer before it sends one.
constexpr std::chrono::milliseconds time_to_report_to_one{1};
constexpr std::chrono::milliseconds time_between_looks_at_threads{50};
// Threads that block at about the same time are then in one verdict, and each gets one error.
constexpr std::chrono::milliseconds time_to_settle{200};

std::string words_of(const Member& call) {
  const char* const between = call.site.empty() || call.description.empty() ? "" : ": ";
  return fmt::format("{}{}{}", call.site, between, call.description);
}

std::vector<std::size_t> possible_senders(const Member& receiver, const Assembly* assembly) {
  if (!receiver.meeting->is_from_any) return {Meeting::sender};
  std::vector<std::size_t> participants;
  for (std::size_t participant = 0; participant < receiver.sources.size(); ++participant) {
    const std::shared_ptr<const Span>& span = receiver.sources[participant]->span;
    if (!span || assembly->absence_of(span->owners[Meeting::sender]).ok())
      participants.push_back(participant);
  }
  return participants;
}

Blockage::Wait wait_of(const Instance& instance, const Member& call, const Assembly* assembly) {
  Blockage::Wait wait{.meeting = *instance.meeting,
                      .name = name_of(instance),
                      .is_offered = instance.topic != nullptr && instance.topic->has_voted,
                      .is_queued = instance.is_stand_in};
  // The wire does not carry it, and this process's keys must equal those that it hears of.
  wait.meeting.team = 0;
  std::map<std::size_t, std::vector<std::size_t>> by_process;
  for (std::size_t participant = 0; participant < instance.waiting.size(); ++participant) {
    if (const Member* const member = instance.waiting[participant]) {
      wait.callers[participant] = words_of(*member);
    } else if (!instance.span ||
               instance.span->owners[participant] == assembly->spread().process()) {
      wait.lacks.push_back({participant});
    } else if (assembly->presence_of(*instance.topic, instance.span->owners[participant]) !=
               Presence::voted) {
      by_process[instance.span->owners[participant]].push_back(participant);
    }
  }
  for (auto& [process, participants] : by_process) wait.lacks.push_back(std::move(participants));
  if (instance.is_stand_in) wait.lacks = {possible_senders(call, assembly)};
  return wait;
}

void add_awaited(Rendezvous& rendezvous, const Member& call, WaitReports::Relayed& relayed) {
  const Topic* const topic = rendezvous.find(call.key)->topic;
  if (topic == nullptr || topic->is_direct()) return;
  for (const std::uint32_t process : topic->processes) {
    if (rendezvous.assembly()->presence_of(*topic, process) != Presence::voted)
      relayed.awaited.emplace(process, topic->survey.name);
  }
}

}  // namespace

void Team::look_at_threads_soon() {
  is_look_due_ = true;
  engine_->teams().look_by(engine_->scheduler().now() + time_between_looks_at_threads);
}

void Team::watch_for_deadlock() {
  if (vote_context_ ? delegate_ == nullptr : !watches_threads()) return;
  if (!is_closed_) {
    is_look_due_ = false;
    report_and_judge();
    const auto is_waiting = [&](std::size_t rank) { return !rank_states_[rank].waiting.empty(); };
    if (reports_.is_blocked() || std::ranges::any_of(local_ranks_, is_waiting))
      look_at_threads_soon();
    return;
  }
  const Instant now = engine_->scheduler().now();
  const bool is_due = next_look_ && now >= *next_look_;
  if (is_due || !next_look_) {
    next_look_ =
        now + std::max<Duration>(time_between_reports,
                                 std::ssize(vote_context_->processes) * time_to_report_to_one);
  }
  engine_->teams().look_by(*next_look_);
  const std::uint64_t activity = activity_;
  if (is_due && std::exchange(activity_seen_, activity) == activity) report_and_judge();
}

Blockage Team::find_blockage() {
  Rendezvous& rendezvous = engine_->rendezvous();
  std::vector<std::size_t> blocked;
  for (const std::size_t rank : local_ranks_) {
    RankState& rank_state = rank_states_[rank];
    if (is_closed_ ? waits_only_for_teammates(rank_state) : is_attached_member_blocked(rank_state))
      blocked.push_back(rank);
  }
  // A graph that is running may supply a member of an attached thread's call.
  if (blocked.empty() ||
      (is_closed_ ? blocked.size() < local_ranks_.size() : rendezvous.expects_members())) {
    return {};
  }
  Blockage blockage;
  boost::unordered_flat_set<const Instance*> seen;
  for (const std::size_t rank : blocked) {
    const RankState& rank_state = rank_states_[rank];
    blockage.members.push_back(
        {group_[rank], rank_state.turn, rank_state.has_left ? rank_state.label : ""});
    for (const Member& call : rank_state.waiting) {
      const Instance* const instance = rendezvous.find(call.key);
      if (seen.insert(instance).second)
        blockage.waits.push_back(wait_of(*instance, call, rendezvous.assembly()));
    }
  }
  return blockage;
}

void Team::report_and_judge() {
  Blockage own = find_blockage();
  WaitReports::Relayed relayed;
  if (vote_context_ && !own.members.empty()) {
    for (const std::size_t process : vote_context_->processes) {
      if (!engine_->rendezvous().assembly()->absence_of(process).ok()) reports_.forget(process);
    }
    relayed.unvoted = engine_->rendezvous().assembly()->unvoted_surveys();
    for (const std::size_t rank : local_ranks_) {
      for (const Member& call : rank_states_[rank].waiting)
        add_awaited(engine_->rendezvous(), call, relayed);
    }
  }
  if (const auto notice = reports_.update(std::move(own), relayed)) send_notice(*notice);
  // A replica that is still running may throw, which is then the cause that all should get.
  if (is_closed_ && reports_.blocked_processes() < vote_context_->processes.size()) return;
  const Duration settling = is_closed_ ? Duration() : time_to_settle;
  if (const auto verdict = reports_.judge(engine_->scheduler().now(), settling))
    on_notice(engine_->spread().process(), *verdict);
}

void Team::on_notice(std::size_t from, std::string_view notice) {
  if (const std::optional<Deadlock> deadlock = reports_.hear(from, notice)) {
    send_notice(notice);
    break_deadlock(*deadlock);
  }
}

void Team::break_deadlock(const Deadlock& deadlock) {
  Rendezvous& rendezvous = engine_->rendezvous();
  for (const std::size_t rank : local_ranks_) {
    RankState& rank_state = rank_states_[rank];
    const auto stuck = deadlock.members.find(group_[rank]);
    // A member that has made a call since then has given up its wait.
    if (stuck == deadlock.members.end() || stuck->second != rank_state.turn) continue;
    rank_state.take_turn();
    while (!rank_state.waiting.empty())
      rendezvous.fail(rank_state.waiting.front().key, deadlock.cause);
    // Fibers are left to count as they do in one process.
    if (is_closed_ || is_stopped_) continue;
    for (const auto& [meeting, own_participant, uses] : deadlock.debts) {
      if (meeting.device(own_participant) != group_[rank]) continue;
      const std::shared_ptr<Channel> key = channel(
          rank, meeting.key, meeting.group ? &*meeting.group : nullptr, meeting.from, meeting.to);
      key->last_team = id_;
      for (std::size_t use = 0; use < uses; ++use)
        rendezvous.forfeit(key, own_participant, deadlock.cause);
    }
  }
}

}  // namespace rondo
