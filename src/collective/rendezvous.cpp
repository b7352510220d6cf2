#include "collective/rendezvous.hpp"

#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_spares = 1024;

Signature signature_of(const Member& member) {
  return {member.device(), *member.call, member.input.type()};
}

}  // namespace

Rendezvous::Rendezvous(Scheduler& scheduler, CollectiveTuning tuning)
    : scheduler_(scheduler),
      tuning_(tuning),
      mailbox_(scheduler),
      exchanges_(most_spares),
      spare_instances_(most_spares) {}

std::uint64_t Rendezvous::new_scope() noexcept {
  // Relaxed: only the number matters.
  return scopes_.fetch_add(1, std::memory_order_relaxed);
}

void Rendezvous::arrive(Member& member) noexcept {
  member.rendezvous = this;
  mailbox_.post(member, [](Task& message) noexcept {
    auto& arrived = static_cast<Member&>(message);
    arrived.rendezvous->on_arrival(arrived);
  });
}

void Rendezvous::on_arrival(Member& member) noexcept {
  const auto [entry, is_new] = instances_.try_emplace(member.key);
  if (is_new) {
    entry->second = spare_instances_.take();
    if (!entry->second) entry->second = std::make_unique<Instance>();
    entry->second->waiting.assign(member.group->size(), nullptr);
    entry->second->arrived = 0;
    entry->second->failure = {};
  }
  Instance& instance = *entry->second;
  const bool is_last = ++instance.arrived == instance.waiting.size();
  if (!instance.failure.ok()) {
    member.status = instance.failure;
    member.input.reset();
    member.ended(member);
  } else {
    instance.waiting[member.rank] = &member;
    if (!member.status.ok()) {
      fail_instance(instance, member.status);
    } else if (is_last) {
      start(instance, member);
    }
  }
  if (is_last) {
    spare_instances_.give(std::move(entry->second));
    instances_.erase(entry);
  }
}

void Rendezvous::start(Instance& instance, const Member& last) noexcept {
  std::unique_ptr<Exchange> exchange = exchanges_.take();
  try {
    const Signature first = signature_of(*instance.waiting[0]);
    for (const Member* member : instance.waiting) check_agreement(first, signature_of(*member));
    if (!exchange) exchange = std::make_unique<Exchange>(scheduler_, exchanges_);
    exchange->prepare(instance.waiting, tuning_);
  } catch (...) {
    return fail_instance(instance, with_context(last.label, caught_status()));
  }
  Exchange::start(std::move(exchange), last.rank);
}

void Rendezvous::fail_instance(Instance& instance, const Status& cause) noexcept {
  instance.failure = cause;
  for (Member*& seat : instance.waiting) {
    if (seat == nullptr) continue;
    Member& member = *std::exchange(seat, nullptr);
    member.status = instance.failure;
    member.input.reset();
    member.output.reset();
    member.ended(member);
  }
}

}  // namespace rondo
