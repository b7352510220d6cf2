// What the rendezvous does for an instance with participants in other processes. When the members
// here have all come, it votes with their offer; if the instance fails first, it refuses. The last
// of the votes counts as one more arrival.

#include <algorithm>
#include <utility>
#include "collective/rendezvous.hpp"
#include "core/hash.hpp"

namespace rondo {

void Instance::on_trouble(Topic& troubled) noexcept {
  rendezvous->fail_instance(*this, Status(troubled.trouble));
}

void Instance::on_decided(Topic& decided) noexcept {
  rendezvous->start_remote_exchange(*this, decided);
}

bool Instance::combine(std::span<const VoteRange> offers, std::string& combined) const {
  return combine_offers(offers, *span, rendezvous->tuning_, combined);
}

std::optional<HostCall> Instance::host_call() const {
  for (const Member* member : waiting) {
    if (member == nullptr || member->blocked_thread == nullptr) continue;
    const std::optional<std::uint64_t> thread = member->blocked_thread(*member);
    if (!thread) continue;
    const std::string site = member->site.empty() ? "" : fmt::format(" ({})", member->site);
    return HostCall{*thread, fmt::format("{} with {}{}", name_of(member->call->kind),
                                         to_string(*meeting), site)};
  }
  return std::nullopt;
}

bool Instance::owes_data() const noexcept {
  return send_buffer && topic != nullptr && topic->trouble.ok() && !has_offered_elements;
}

std::uint64_t Rendezvous::common_scope(const Span& span) const {
  std::uint64_t resets = 0;
  for (const Reset& each : resets_) resets += each.matches(span.meeting) ? each.times : 0;
  return mix(span.hash, resets);
}

// The search for deadlocks pairs runs by their uses' numbers, also for participants that are
// elsewhere. No instance holds the channel for those.
void Rendezvous::keep_counts(const std::shared_ptr<Channel>& channel) {
  if (std::exchange(channel->is_kept, true)) return;
  // Sweeping each time that the list has doubled costs a constant for each key.
  if (kept_channels_.size() >= next_channel_sweep_) {
    std::erase_if(kept_channels_, [](const std::shared_ptr<Channel>& each) {
      each->is_kept =
          each->scope != 0 && std::ranges::min(each->uses) != std::ranges::max(each->uses);
      return !each->is_kept;
    });
    next_channel_sweep_ = 2 * kept_channels_.size() + 16;
  }
  kept_channels_.push_back(channel);
}

void Rendezvous::join(Instance& instance, const std::shared_ptr<const Span>& span,
                      std::optional<TopicId> id) {
  instance.rendezvous = this;
  instance.span = span;
  instance.meeting = &span->meeting;
  instance.expected = span->local_participants.size() + 1;
  instance.topic = id ? &assembly_->join(*id, span->processes, instance)
                      : &assembly_->join_next(instance.channel->common_scope, span->meeting.team,
                                              span->processes, instance);
  instance.name = mix(channels_.spread().process(), ~instance.topic->serial);
  assembly_->review(*instance.topic);
}

void Rendezvous::offer(Instance& instance, Member& last) noexcept {
  begin_wait(last);
  const bool sends = last.call->kind == CollectiveKind::send;
  if (sends) instance.send_buffer = last.input;
  Topic& topic = *instance.topic;
  assembly_->watch(topic, last.call->timeout);
  if (instance.arrived + 1 < instance.expected) return;
  instance.has_offered_elements =
      write_offer(topic.payload, instance.name, *instance.span, instance.waiting, tuning_);
  if (sends && !hold_sender(instance, last)) end_member(instance, last, {});
  assembly_->vote(topic, {});
}

bool Rendezvous::withdraw(Instance& instance, const Status& cause) noexcept {
  Topic& topic = *instance.topic;
  if (!topic.has_voted || topic.is_refused) return true;
  // The others may have every offer already, so only one that has not voted can stop it.
  for (Member* member : instance.waiting) {
    if (member != nullptr) end_wait(*member);
  }
  assembly_->request_abort(topic, cause);
  return false;
}

void Rendezvous::start_remote_exchange(Instance& instance, Topic& topic) noexcept {
  instance.topic = nullptr;
  ++instance.arrived;
  if (topic.is_refused) fail_instance(instance, topic.trouble);
  if (instance.failure.ok()) {
    std::unique_ptr<RemoteExchange> exchange = remote_exchanges_.take();
    if (!exchange)
      exchange = std::make_unique<RemoteExchange>(*assembly_, tuning_, remote_exchanges_);
    const Status problem = exchange->open(instance.span, topic.votes, instance.waiting,
                                          std::move(instance.send_buffer));
    // A sender is the first participant, and may have gone on under the name that its process gave.
    instance.name = exchange->name();
    for (const std::size_t participant : instance.span->local_participants) {
      if (Member* const member = instance.waiting[participant])
        member->passage.instance = instance.name;
    }
    if (problem.ok()) {
      instance.has_met = true;
      note_met(instance);
      release_held_sends(instance);
      RemoteExchange::start(std::move(exchange));
    } else {
      RemoteExchange::discard(std::move(exchange));
      fail_instance(instance, problem);
    }
  }
  // Whoever cast the last vote may still be using it.
  forget_soon(instance);
}

}  // namespace rondo
