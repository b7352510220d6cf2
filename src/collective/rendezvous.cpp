#include "collective/rendezvous.hpp"

#include <ranges>

#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_spares = 1024;

void check_members_agree(std::span<Member* const> members) {
  const Signature first = members[0]->signature();
  for (const Member* member : members.subspan(1)) {
    try {
      check_agreement(first, member->signature());
    } catch (const Error& error) {
      throw Error(member->cite(error.status()));
    }
  }
}

}  // namespace

Rendezvous::Rendezvous(Scheduler& scheduler, const Logger& logger, const Group& devices,
                       Duration stall_after, CollectiveTuning tuning)
    : scheduler_(scheduler),
      logger_(logger),
      stall_after_(stall_after),
      tuning_(tuning),
      mailbox_(scheduler),
      alarm_(scheduler, [this] { call([this] { sweep(); }); }),
      exchanges_(most_spares),
      spare_instances_(most_spares),
      history_(devices) {}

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

void Rendezvous::call(std::function<void()> function) {
  struct Call : Task {
    std::function<void()> function;
  };
  auto message = std::make_unique<Call>();
  message->function = std::move(function);
  post(*message.release(),
       [](Task& task) noexcept { std::unique_ptr<Call>(static_cast<Call*>(&task))->function(); });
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
  instance->expected = meeting.seats();
  instance->waiting.assign(instance->expected, nullptr);
  instance->enrolled = instance->arrived = 0;
  instance->quiet_until = {};
  return *instance;
}

void Rendezvous::forget_if_over(Instance& instance) noexcept {
  if (instance.arrived < instance.expected) return;
  instance.channel.reset();
  instance.failure = {};
  const auto entry = instances_.find(instance.key);
  spare_instances_.give(std::move(entry->second));
  instances_.erase(entry);
}

Instance& Rendezvous::number_use(const std::shared_ptr<Channel>& channel, std::size_t seat) {
  if (channel->scope == 0) {
    channel->scope = new_scope();
    channel->uses.assign(channel->meeting.seats(), 0);
  }
  Instance& instance = open({channel->scope, channel->uses[seat]++}, channel->meeting);
  if (instance.enrolled++ == 0) instance.channel = channel;
  return instance;
}

void Rendezvous::enrol(Member& member) { member.key = number_use(member.channel, member.seat).key; }

void Rendezvous::fail(InstanceKey key, const Status& cause) noexcept {
  const auto entry = instances_.find(key);
  if (entry != instances_.end()) fail_instance(*entry->second, cause);
}

void Rendezvous::abandon(const Member& member, const Status& cause) noexcept {
  const auto entry = instances_.find(member.key);
  if (entry == instances_.end()) return;
  Instance& instance = *entry->second;
  // A value whose sender has gone on is sent, whatever becomes of that run.
  const bool was_sent = member.call->kind == CollectiveKind::send && instance.parcel &&
                        instance.waiting[Meeting::sender] == nullptr;
  if (!was_sent) fail_instance(instance, cause);
}

void Rendezvous::forfeit(const std::shared_ptr<Channel>& channel, std::size_t seat,
                         const Status& cause) {
  Instance& instance = number_use(channel, seat);
  ++instance.arrived;
  fail_instance(instance, cause);
  forget_if_over(instance);
}

void Rendezvous::reset(FunctionRef<bool(const Channel&)> matches, const Status& cause) {
  const std::vector<Instance*> pending = sorted_instances(
      [&](const Instance& instance) { return instance.channel && matches(*instance.channel); });
  // The latest first, so that no sender is let go by the failure of the value ahead of its own.
  for (Instance* instance : std::views::reverse(pending)) {
    instance->channel->scope = 0;
    instance->expected = instance->enrolled;
    fail_instance(*instance, cause);
    forget_if_over(*instance);
  }
}

void Rendezvous::admit(Member& member) noexcept {
  Instance& instance = open(member.key, *member.meeting);
  ++instance.arrived;
  instance.waiting[member.seat] = &member;
  const bool is_last = instance.arrived == instance.expected;
  if (!instance.failure.ok()) {
    end_member(instance, member, instance.failure);
  } else if (!member.status.ok()) {
    fail_instance(instance, member.status);
  } else if (member.call->kind == CollectiveKind::send) {
    send(instance, member);
  } else if (!is_last) {
    begin_wait(member);
  } else if (member.call->kind == CollectiveKind::receive) {
    deliver(instance);
  } else {
    start_exchange(instance, member);
  }
  forget_if_over(instance);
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
  for (Member* member : instance.waiting) {
    end_wait(*member);
    history_.record(*member, Code::ok);
  }
  Exchange::start(std::move(exchange), last.seat);
}

// A sender goes on when its value is received, or the one that is its capacity earlier has been.
void Rendezvous::send(Instance& instance, Member& sender) noexcept {
  instance.parcel = sender.input;
  if (instance.arrived == instance.expected) return deliver(instance);
  const auto capacity = static_cast<std::uint64_t>(sender.call->capacity);
  const InstanceKey& key = instance.key;
  const auto earlier = key.number < capacity ? instances_.end()
                                             : instances_.find({key.scope, key.number - capacity});
  if (earlier == instances_.end() || !earlier->second->failure.ok())
    return end_member(instance, sender, {});
  earlier->second->held_sends.push_back(key.number);
  begin_wait(sender);
}

void Rendezvous::deliver(Instance& instance) noexcept {
  Member& receiver = *instance.waiting[Meeting::receiver];
  try {
    const CollectiveCall sending{.kind = CollectiveKind::send};
    check_agreement({instance.meeting->from, sending, instance.parcel.type()},
                    receiver.signature());
  } catch (...) {
    return fail_instance(instance, receiver.cite(caught_status()));
  }
  receiver.output = std::move(instance.parcel);
  if (Member* sender = instance.waiting[Meeting::sender]) end_member(instance, *sender, {});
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
  if (!instance.failure.ok()) return;
  instance.failure = cause;
  instance.parcel.reset();
  for (Member* member : instance.waiting) {
    if (member != nullptr) end_member(instance, *member, instance.failure);
  }
  release_held_sends(instance);
}

void Rendezvous::end_member(Instance& instance, Member& member, const Status& outcome) noexcept {
  instance.waiting[member.seat] = nullptr;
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
  member.ended(member);
}

}  // namespace rondo
