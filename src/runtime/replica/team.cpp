#include "runtime/replica/team.hpp"

#include <algorithm>
#include <mutex>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

constexpr std::size_t channels_always_kept = 32;
constexpr std::size_t most_known_channels = 4096;

std::optional<std::size_t> participant_of(const Meeting& meeting, Device device,
                                          std::size_t other_participant) {
  if (meeting.group) return meeting.group->rank_of(device);
  const std::size_t participant =
      other_participant == Meeting::sender ? Meeting::receiver : Meeting::sender;
  return meeting.device(participant) == device ? std::optional(participant) : std::nullopt;
}

std::uint64_t place_in_cache(std::string_view key, const Group* group, Device from, Device to) {
  const std::hash<std::string_view> hash;
  return hash(key) * 31 + (group != nullptr ? hash(group->name())
                                            : (std::uint64_t{1} << 32) * from.index + to.index);
}

}  // namespace

Team::Team(std::shared_ptr<Engine> engine, Group group,
           std::optional<FunctionRef<std::uint64_t()>> body)
    : engine_(std::move(engine)),
      group_(std::move(group)),
      is_closed_(body.has_value()),
      id_(engine_->rendezvous().new_scope()),
      rank_states_(group_.size()),
      reports_(engine_->spread().process()) {
  for (std::size_t rank = 0; rank < rank_states_.size(); ++rank) {
    rank_states_[rank].label = fmt::format("replica {}", rank);
    rank_states_[rank].actor = &engine_->actor(group_[rank]);
    if (!rank_states_[rank].actor->is_local()) continue;
    local_ranks_.push_back(rank);
    rank_states_[rank].waiter = counted_apart(engine_->waiter());
  }
  running_ = local_ranks_.size();
  const auto span = Span::of({.group = group_}, engine_->spread());
  if (!span || local_ranks_.empty()) return;
  if (!body) {
    vote_context_ = {TopicId{mix(span->hash, 2)}, span->processes};
    return;
  }
  // Keys tell calls apart only within a team, so teams that differ must not meet.
  host_thread_ = engine_->cluster().callers().thread_id();
  // Nor must one whose thread may have skipped a call meet another.
  local_throws_ = engine_->cluster().callers().local_throws();
  const std::uint64_t scope = mix(mix(span->hash, (*body)()), local_throws_);
  vote_context_ = {engine_->cluster().next_topic(scope), span->processes};
  id_ = mix(vote_context_->topic.scope, vote_context_->topic.number) | 1;
}

bool Team::has_all_parties(const Meeting& meeting) const {
  if (meeting.group == group_) return true;
  bool is_inside = true;
  for (std::size_t participant = 0; participant < meeting.participants(); ++participant) {
    // A partner that this runtime lacks could never come.
    engine_->actor(meeting.device(participant));
    is_inside = is_inside && group_.rank_of(meeting.device(participant));
  }
  return is_inside;
}

// Keys that hold a step's number are used once, and would fill the cache. So beyond a few, a key is
// kept only when it comes again. The caller holds the lock of the rank's state.
bool Team::is_worth_keeping(RankState& rank_state, std::uint64_t key_hash) {
  if (rank_state.channels.size() < channels_always_kept) return true;
  rank_state.seen_keys.resize(2 * most_known_channels);
  const std::uint64_t bits = mix(key_hash, 0);
  const auto mark = static_cast<std::uint16_t>(bits >> 48);
  return std::exchange(rank_state.seen_keys[bits % rank_state.seen_keys.size()], mark) == mark;
}

std::shared_ptr<Channel> Team::known_channel(std::size_t rank, std::string_view key,
                                             const Group* group, Device from, Device to) {
  const std::uint64_t place = place_in_cache(key, group, from, to);
  RankState& rank_state = rank_states_[rank];
  const std::lock_guard lock(rank_state.lock);
  const auto known = rank_state.channels.find(place);
  if (known == rank_state.channels.end()) return nullptr;
  const Meeting& meeting = known->second->meeting;
  const bool is_same = meeting.key == key && meeting.from == from && meeting.to == to &&
                       (group != nullptr ? meeting.group == *group : !meeting.group);
  return is_same ? known->second : nullptr;
}

std::shared_ptr<Channel> Team::channel(std::size_t rank, std::string_view key, const Group* group,
                                       Device from, Device to) {
  if (std::shared_ptr<Channel> known = known_channel(rank, key, group, from, to)) return known;
  Meeting meeting{.key = std::string(key), .from = from, .to = to};
  if (group != nullptr) meeting.group = *group;
  if (has_all_parties(meeting) && is_closed_) meeting.team = id_;
  std::shared_ptr<Channel> found =
      counted_apart(engine_->rendezvous().channels().channel_for(meeting));
  const std::uint64_t place = place_in_cache(key, group, from, to);
  RankState& rank_state = rank_states_[rank];
  const std::lock_guard lock(rank_state.lock);
  if (!is_worth_keeping(rank_state, place)) return found;
  if (rank_state.channels.size() == most_known_channels) rank_state.channels.clear();
  return rank_state.channels[place] = std::move(found);
}

void Team::begin_call(const Call& call) noexcept {
  ++rank_states_[call.rank()].calls;
  if (!is_closed_) note_caller(call.rank(), call.deadlock_after().has_value());
}

void Team::admit(Call& call) noexcept {
  RankState& rank_state = rank_states_[call.rank()];
  rank_state.take_turn();
  if (vote_context_ && is_closed_) ++activity_;
  if (is_stopped_) {
    rank_state.has_heard = true;
    call.status = cause_;
    // The keys of attached threads have been reset, for those that attach next.
    if (!is_closed_) return call.ended(call);
  }
  Rendezvous& rendezvous = engine_->rendezvous();
  if (call.expected != nullptr && call.sources.empty() && call.status.ok() &&
      rendezvous.has_queued_receive(*call.channel)) {
    call.queue_for({call.channel}, *call.meeting);
  }
  rendezvous.enrol(call);
  if (!is_closed_) {
    call.channel->last_team = id_;
    for (const std::shared_ptr<Channel>& source : call.sources) source->last_team = id_;
    if (!is_look_due_ && watches_threads()) look_at_threads_soon();
  }
  if (left_ > 0 && call.status.ok()) call.status = miss_any(call);
  call.claim_memory();
  rank_state.waiting.push_back(call);
  rendezvous.admit(call);
}

void Team::end_call(std::size_t rank) noexcept {
  if (vote_context_ && is_closed_) ++activity_;
  --rank_states_[rank].calls;
  if (running_ == 0) look_for_deadlock();
  engine_->teams().gate().leave();
}

Status Team::miss(const Member& call, std::size_t rank) const {
  // Another member may send. If none can, that is found as a deadlock.
  if (call.meeting->is_from_any) return {};
  const Instance& instance = *engine_->rendezvous().find(call.key);
  const auto participant = participant_of(*call.meeting, group_[rank], call.participant);
  if (call.meeting->team == 0 || !participant || instance.waiting[*participant] != nullptr)
    return {};
  return never_came(name_of(instance), label(rank));
}

Status Team::miss_any(const Member& call) const {
  // The first to come has looked already, and a member that leaves later looks for itself.
  if (call.meeting->team == 0 || engine_->rendezvous().find(call.key)->arrived > 0) return {};
  for (std::size_t participant = 0; participant < call.meeting->participants(); ++participant) {
    const std::size_t rank = *group_.rank_of(call.meeting->device(participant));
    if (rank_states_[rank].has_left && participant != call.participant) return miss(call, rank);
  }
  return {};
}

void Team::leave(std::size_t rank, std::function<void(const Status&)> done) {
  engine_->rendezvous().call([this, self = shared_from_this(), rank, done = std::move(done)] {
    rank_states_[rank].has_left = true;
    // Failing one instance takes calls out of many lists.
    std::vector<std::pair<InstanceKey, Status>> missed;
    for (const RankState& rank_state : rank_states_) {
      for (const Member& call : rank_state.waiting) {
        if (Status error = miss(call, rank); !error.ok()) missed.emplace_back(call.key, error);
      }
    }
    for (const auto& [key, error] : missed) engine_->rendezvous().fail(key, error);
    ++activity_;
    if (++left_ < local_ranks_.size()) return stop_running();
    done_ = done;
    vote();
    end_if_over();
  });
}

void Team::call_after(Duration delay, void (*work)(Team&)) {
  engine_->scheduler().call_at(engine_->scheduler().now() + delay, [weak = weak_from_this(), work] {
    if (const auto self = weak.lock()) self->engine_->rendezvous().call([=] { work(*self); });
  });
}

void Team::end_if_over() {
  if (!done_) return;
  if (vote_context_ && !verdict_) return bound_wait_for_verdict();
  // Markers of failure would otherwise wait for ever for the members that never came.
  if (has_failures_ || vote_context_) reset_keys({Code::cancelled, "the replicas have returned"});
  std::exchange(done_, nullptr)(verdict_.value_or(outcome_));
}

void Team::stop(const Status& cause) {
  engine_->rendezvous().call([self = weak_from_this().lock(), cause] { self->on_stop(cause); });
}

void Team::shut_down(const Status& cause) {
  if (is_closed_ || !vote_context_) return stop(cause);
  // The other processes get this cause too, for the calls that are pending here.
  const Status named = with_context(engine_->spread().name_of(engine_->spread().process()), cause);
  engine_->rendezvous().call([self = shared_from_this(), named] {
    self->is_leaving_ = true;
    self->on_stop(named);
  });
}

void Team::abort(std::size_t rank, const Status& cause) {
  rank_states_[rank].has_heard = true;
  if (!engine_->teams().gate().is_closed()) stop(with_context(label(rank), cause));
}

void Team::on_stop(const Status& cause) noexcept {
  // An exception drops its replica's futures first, so a peer may report that before the cause.
  if (outcome_.ok() || (outcome_.code() == Code::cancelled && cause.code() != Code::cancelled))
    outcome_ = cause;
  if (is_stopped_) return;
  cause_ = cause;
  is_stopped_ = true;
  for (RankState& rank_state : rank_states_) {
    if (!rank_state.waiting.empty()) rank_state.has_heard = true;
  }
  fail_waiting_calls(cause);
  for (const std::size_t rank : local_ranks_) rouse(rank_states_[rank]);
  if (!is_closed_) {
    reset_keys(cause);
    // A thread that attaches again must not meet a call from before, which may be on a board.
    engine_->rendezvous().channels().for_each([](Channel& each) { each.take_tickets(); });
  }
  tell_of_stop(cause);
  if (vote_context_) bound_wait_for_verdict();
}

void Team::reset_keys(const Status& cause) {
  if (vote_context_ && !is_closed_)
    return engine_->rendezvous().reset_everywhere(keys_of(group_), cause,
                                                  vote_context_->topic.scope);
  engine_->rendezvous().reset(
      [&](const Channel& each) {
        return is_closed_ ? each.meeting.team == id_ : each.last_team == id_;
      },
      cause);
}

}  // namespace rondo
