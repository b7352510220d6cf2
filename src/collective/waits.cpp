// What the rendezvous does about waits that go on: timeouts, stall reports, and telling what is
// pending. A sweep looks only at what is due, so its cost does not grow with what is pending.

#include <algorithm>
#include <tuple>

#include "collective/rendezvous.hpp"
#include "core/text.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_reports_a_sweep = 16;
constexpr std::size_t most_described = 256;

}  // namespace

void Rendezvous::begin_wait(Member& member) noexcept {
  member.arrival = scheduler_.now();
  if (member.call->timeout) {
    timeouts_.insert(member);
    alarm_.ring_by(ByTimeout::of(member));
  }
  if (logger_.wants(LogLevel::warning)) {
    member.next_report = member.arrival + stall_after_;
    reports_.push_back(member);
    alarm_.ring_by(member.next_report);
  }
}

void Rendezvous::end_wait(Member& member) noexcept {
  member.owner_hook.unlink();
  member.report_hook.unlink();
  member.timeout_hook.unlink();
}

void Rendezvous::sweep() noexcept {
  const Instant now = scheduler_.now();
  while (!timeouts_.empty() && ByTimeout::of(*timeouts_.begin()) <= now) {
    const Member& member = *timeouts_.begin();
    Instance& instance = *instances_.find(member.key)->second;
    fail_instance(instance,
                  {Code::deadline_exceeded,
                   fmt::format("{} on {}: its timeout of {} s has passed: {}", member.title(),
                               to_string(member.device()), to_seconds(*member.call->timeout),
                               rondo::describe(instance, now))});
  }
  report_stalls(now);
  if (!timeouts_.empty()) alarm_.ring_by(ByTimeout::of(*timeouts_.begin()));
  // Waits that began close together are reported together.
  if (!reports_.empty())
    alarm_.ring_by(std::max(reports_.front().next_report, now + stall_after_ / 8));
}

void Rendezvous::report_stalls(Instant now) {
  std::size_t stalled = 0;
  while (!reports_.empty() && reports_.front().next_report <= now) {
    Member& member = reports_.front();
    reports_.pop_front();
    member.next_report = now + stall_after_;
    reports_.push_back(member);

    Instance& instance = *instances_.find(member.key)->second;
    if (now < instance.quiet_until) continue;
    instance.quiet_until = member.next_report;
    if (++stalled <= most_reports_a_sweep) {
      logger_.write(LogLevel::warning, "stalled: {}", rondo::describe(instance, now));
    }
  }
  if (stalled > most_reports_a_sweep) {
    logger_.write(LogLevel::warning, "stalled: {} more", stalled - most_reports_a_sweep);
  }
}

std::vector<Instance*> Rendezvous::sorted_instances(
    FunctionRef<bool(const Instance&)> wanted) const {
  std::vector<Instance*> sorted;
  for (const auto& [key, instance] : instances_) {
    if (wanted(*instance)) sorted.push_back(instance.get());
  }
  std::ranges::sort(sorted, {}, [](const Instance* each) {
    return std::tuple(each->key.scope, each->key.number);
  });
  return sorted;
}

std::string Rendezvous::describe() const {
  const Instant now = scheduler_.now();
  const std::vector<Instance*> pending = sorted_instances([](const Instance&) { return true; });
  std::string text = counted(pending.size(), "instance") + " pending\n";
  for (const Instance* instance :
       std::span(pending).first(std::min(pending.size(), most_described))) {
    text += fmt::format("  {}\n", rondo::describe(*instance, now));
  }
  if (pending.size() > most_described)
    text += fmt::format("  and {} more\n", pending.size() - most_described);
  const std::string latest = history_.describe();
  return latest.empty() ? text
                        : text + "the last collectives of each device, oldest first\n" + latest;
}

void Rendezvous::warn_of_unreceived(const Meeting& meeting, std::size_t values) const {
  logger_.write(LogLevel::warning, "{}: {} sent and never received", to_string(meeting),
                counted(values, "value"));
}

void Rendezvous::warn_of_unreceived(FunctionRef<bool(const Meeting&)> matches) const {
  const std::vector<Instance*> unreceived = sorted_instances(
      [&](const Instance& instance) { return instance.send_buffer && matches(*instance.meeting); });
  for (auto first = unreceived.begin(); first != unreceived.end();) {
    const auto end = std::find_if(first, unreceived.end(), [&](const Instance* each) {
      return each->meeting != (*first)->meeting;
    });
    warn_of_unreceived(*(*first)->meeting, static_cast<std::size_t>(end - first));
    first = end;
  }
}

}  // namespace rondo
