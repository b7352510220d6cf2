#include "collective/rendezvous.hpp"

#include <algorithm>
#include <ranges>

#include "core/fail.hpp"
#include "core/hash.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_spares = 1024;

}  // namespace

Rendezvous::Rendezvous(Scheduler& scheduler, const Logger& logger, const Group& devices,
                       const Spread& spread, Duration stall_after, CollectiveTuning tuning)
    : scheduler_(scheduler),
      logger_(logger),
      stall_after_(stall_after),
      tuning_(tuning),
      mailbox_(scheduler),
      alarm_(scheduler, [this] { call([this] { sweep(); }); }),
      channels_(spread),
      exchanges_(most_spares),
      spare_instances_(most_spares),
      history_(devices),
      remote_exchanges_(most_spares) {}

std::uint64_t Rendezvous::new_scope() noexcept {
  // Relaxed: only the number matters.
  return scopes_.fetch_add(1, std::memory_order_relaxed) + 1;
}

void Rendezvous::arrive(Member& member) noexcept {
  member.rendezvous = this;
  post(member, [](Task& message) noexcept {
    auto& arrived = static_cast<Member&>(message);
    arrived.rendezvous->admit(arrived);
  });
}

const Instance* Rendezvous::find(const InstanceKey& key) const noexcept {
  const auto entry = instances_.find(key);
  return entry != instances_.end() ? entry->second.get() : nullptr;
}

Instance& Rendezvous::open(const InstanceKey& key, const Meeting& meeting) {
  std::unique_ptr<Instance>& instance = instances_[key];
  if (instance) return *instance;
  instance = spare_instances_.take();
  if (!instance) instance = std::make_unique<Instance>();
  instance->key = key;
  instance->meeting = &meeting;
  instance->expected = meeting.participants();
  instance->waiting.assign(instance->expected, nullptr);
  instance->enrolled = instance->arrived = 0;
  instance->quiet_until = {};
  instance->has_met = instance->is_stand_in = false;
  return *instance;
}

void Rendezvous::forget_if_over(Instance& instance) noexcept {
  if (instance.arrived < instance.expected) return;
  instance.channel.reset();
  instance.span.reset();
  instance.failure = {};
  const auto entry = instances_.find(instance.key);
  spare_instances_.give(std::move(entry->second));
  instances_.erase(entry);
}

void Rendezvous::forget_soon(const Instance& instance) noexcept {
  untidy_.push_back(instance.key);
  if (untidy_.size() > 1) return;
  post(tidying_, [](Task& message) noexcept {
    Rendezvous& self = *static_cast<Tidying&>(message).rendezvous;
    for (const InstanceKey& key : self.untidy_) {
      const auto entry = self.instances_.find(key);
      if (entry != self.instances_.end()) self.forget_if_over(*entry->second);
    }
    self.untidy_.clear();
  });
}

std::pair<InstanceKey, Instance*> Rendezvous::number_use(const std::shared_ptr<Channel>& channel,
                                                         std::size_t participant) {
  const std::shared_ptr<const Span>& span = channel->span;
  if (channel->scope == 0) {
    channel->scope = new_scope();
    channel->uses.assign(channel->meeting.participants(), 0);
    if (span) channel->common_scope = common_scope(*span);
  }
  const InstanceKey key{channel->scope, channel->take_use(participant)};
  if (span && span->owners[participant] != channels_.spread().process()) {
    keep_counts(channel);
    return {key, nullptr};
  }
  Instance& instance = open(key, channel->meeting);
  if (instance.enrolled++ == 0) {
    instance.channel = channel;
    if (span) join(instance, span, std::nullopt);
  }
  return {key, &instance};
}

void Rendezvous::enrol(Member& member) {
  const auto [key, instance] = number_use(member.channel, member.participant);
  member.key = key;
  if (member.sources.empty()) return;
  instance->is_stand_in = true;
  instance->expected = 1;
}

void Rendezvous::fail(InstanceKey key, const Status& cause) noexcept {
  const auto entry = instances_.find(key);
  if (entry != instances_.end()) fail_instance(*entry->second, cause);
}

void Rendezvous::abandon(const Member& member, const Status& cause) noexcept {
  const auto entry = instances_.find(member.key);
  if (entry == instances_.end()) return;
  Instance& instance = *entry->second;
  // A value whose sender has gone on is sent, whatever becomes of that run.
  const bool was_sent = member.call->kind == CollectiveKind::send && instance.send_buffer &&
                        instance.waiting[Meeting::sender] == nullptr;
  if (!was_sent) fail_instance(instance, cause);
}

void Rendezvous::forfeit(const std::shared_ptr<Channel>& channel, std::size_t participant,
                         const Status& cause) {
  Instance* const instance = number_use(channel, participant).second;
  if (instance == nullptr) return;
  ++instance->arrived;
  fail_instance(*instance, cause);
  forget_if_over(*instance);
  match_receives();
}

void Rendezvous::reset(FunctionRef<bool(const Channel&)> matches, const Status& cause) {
  const std::vector<Instance*> pending = sorted_instances(
      [&](const Instance& instance) { return instance.channel && matches(*instance.channel); });
  // The latest first, so that no sender is let go by the failure of the value ahead of its own.
  for (Instance* instance : std::views::reverse(pending)) {
    instance->channel->restart();
    instance->expected = instance->enrolled + (instance->span ? 1 : 0);
    fail_instance(*instance, cause);
    forget_if_over(*instance);
  }
}

void Rendezvous::reset_everywhere(std::function<bool(const Meeting&)> matches, const Status& cause,
                                  std::uint64_t name) {
  reset([&](const Channel& channel) { return matches(channel.meeting); }, cause);
  if (!assembly_) return;
  channels_.for_each([&](Channel& each) {
    if (each.span && matches(each.meeting)) each.restart();
  });
  const auto earlier = std::ranges::find(resets_, name, &Reset::name);
  earlier != resets_.end() ? void(++earlier->times) : resets_.push_back({std::move(matches), name});
}

bool Rendezvous::expects_members() const noexcept {
  return std::ranges::any_of(
      instances_, [](const auto& entry) { return entry.second->enrolled > entry.second->arrived; });
}

void Rendezvous::admit(Member& member) noexcept {
  Instance& instance = open(member.key, *member.meeting);
  if (member.span != nullptr && !instance.span) join(instance, *member.span, member.topic);
  if (recorder_ != nullptr) begin_passage(instance, member);
  ++instance.arrived;
  instance.waiting[member.participant] = &member;
  const bool is_last = instance.arrived == instance.expected;
  const bool sends = member.call->kind == CollectiveKind::send;
  if (!instance.failure.ok()) {
    end_member(instance, member, instance.failure);
  } else if (!member.status.ok()) {
    fail_instance(instance, member.status);
  } else if (instance.is_stand_in) {
    return queue_receive(member);
  } else if (instance.span) {
    offer(instance, member);
  } else if (sends) {
    send(instance, member);
  } else if (!is_last) {
    begin_wait(member);
  } else if (member.call->kind == CollectiveKind::receive) {
    deliver(instance);
  } else {
    start_exchange(instance, member);
  }
  forget_if_over(instance);
  if (sends && !queued_receives_.empty()) match_receives();
}

void Rendezvous::begin_passage(const Instance& instance, Member& member) const noexcept {
  const std::uint64_t name =
      instance.span
          ? instance.name
          : mix(mix(channels_.spread().process(), instance.key.scope), instance.key.number);
  member.passage = {recorder_, name, std::chrono::steady_clock::now()};
}

void Rendezvous::start_exchange(Instance& instance, const Member& last) noexcept {
  std::unique_ptr<Exchange> exchange = exchanges_.take();
  try {
    check_members_agree(instance.waiting);
    if (!exchange) exchange = std::make_unique<Exchange>(scheduler_, exchanges_);
    exchange->prepare(instance.waiting, tuning_);
  } catch (...) {
    return fail_instance(instance, caught_status());
  }
  note_met(instance);
  Exchange::start(std::move(exchange), last.participant);
}

void Rendezvous::note_met(Instance& instance) noexcept {
  give_tickets(instance);
  const Instant now = recorder_ != nullptr ? std::chrono::steady_clock::now() : Instant();
  for (Member*& member : instance.waiting) {
    if (member == nullptr) continue;
    member->passage.met = now;
    end_wait(*member);
    history_.record(*std::exchange(member, nullptr), Code::ok);
  }
}

// A sender goes on when its value is received, or the one that is its capacity earlier has been.
void Rendezvous::send(Instance& instance, Member& sender) noexcept {
  instance.send_buffer = sender.input;
  if (instance.arrived == instance.expected) return deliver(instance);
  hold_sender(instance, sender) ? begin_wait(sender) : end_member(instance, sender, {});
}

bool Rendezvous::hold_sender(Instance& instance, const Member& sender) noexcept {
  const auto capacity = static_cast<std::uint64_t>(sender.call->capacity);
  const InstanceKey& key = instance.key;
  const auto earlier = key.number < capacity ? instances_.end()
                                             : instances_.find({key.scope, key.number - capacity});
  if (earlier == instances_.end() || earlier->second->is_over()) return false;
  earlier->second->held_sends.push_back(key.number);
  return true;
}

void Rendezvous::deliver(Instance& instance) noexcept {
  Member& receiver = *instance.waiting[Meeting::receiver];
  Member* const sender = instance.waiting[Meeting::sender];
  try {
    const CollectiveCall sending{.kind = CollectiveKind::send};
    const Signature gone_on{instance.meeting->from, sending, instance.send_buffer.type()};
    check_agreement(sender != nullptr ? sender->signature() : gone_on, receiver.signature());
  } catch (...) {
    return fail_instance(instance, receiver.cite(caught_status()));
  }
  receiver.output = std::move(instance.send_buffer);
  if (sender != nullptr) end_member(instance, *sender, {});
  end_member(instance, receiver, {});
  release_held_sends(instance);
}

void Rendezvous::release_held_sends(Instance& instance) noexcept {
  for (const std::uint64_t number : instance.held_sends) {
    const auto later = instances_.find({instance.key.scope, number});
    if (later == instances_.end()) continue;
    if (Member* sender = later->second->waiting[Meeting::sender])
      end_member(*later->second, *sender, {});
  }
  instance.held_sends.clear();
}

void Rendezvous::fail_instance(Instance& instance, const Status& cause) noexcept {
  if (instance.is_over()) return;
  if (instance.topic != nullptr && !withdraw(instance, cause)) return;
  instance.failure = cause;
  instance.send_buffer.reset();
  if (instance.is_stand_in) drop_queued_receive(instance);
  for (Member* member : instance.waiting) {
    if (member != nullptr) end_member(instance, *member, instance.failure);
  }
  release_held_sends(instance);
  if (instance.topic != nullptr) assembly_->vote(*instance.topic, instance.failure);
}

void Rendezvous::end_member(Instance& instance, Member& member, const Status& outcome) noexcept {
  instance.waiting[member.participant] = nullptr;
  end_wait(member);
  history_.record(member, outcome.code());
  member.status = outcome;
  if (!outcome.ok()) {
    member.output.reset();
  } else if (member.call->kind == CollectiveKind::send) {
    member.output = std::move(member.input);
  }
  member.input.reset();
  member.lengths.reset();
  member.end();
}

}  // namespace rondo
