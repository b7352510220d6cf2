#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "profile/report.hpp"

namespace rondo {
namespace {

Duration wait_of(const LoggedMember& member) { return member.event->met - member.event->begin; }

}  // namespace

void for_each_instance(std::span<const DeviceLog> logs,
                       FunctionRef<void(std::span<const LoggedMember>)> visit) {
  std::vector<LoggedMember> members;
  for (std::size_t rank = 0; rank < logs.size(); ++rank) {
    for (const TraceEvent& event : logs[rank].events) {
      if (event.is_member() && !event.has_failed) members.push_back({rank, &event});
    }
  }
  std::ranges::sort(members, {}, [](const LoggedMember& member) {
    return std::tuple(member.event->instance, wait_of(member));
  });
  for (auto first = members.begin(); first != members.end();) {
    const auto end = std::find_if(first, members.end(), [&](const LoggedMember& member) {
      return member.event->instance != first->event->instance;
    });
    if (end - first > 1) visit({first, end});
    first = end;
  }
}

Profile make_profile(const Group& devices, std::span<const DeviceLog> logs) {
  Profile profile;
  for (std::size_t rank = 0; rank < logs.size(); ++rank) {
    const DeviceLog& log = logs[rank];
    profile.devices.push_back({devices[rank], log.peak_bytes, to_seconds(log.waited)});
    profile.dropped_events += log.dropped;
    for (const auto& [op, calls, time] : log.texts) {
      if (calls > 0) profile.ops.push_back({op, devices[rank], calls, to_seconds(time)});
    }
  }
  std::ranges::stable_sort(profile.ops, std::greater{}, &OpProfile::seconds);
  for_each_instance(logs, [&](std::span<const LoggedMember> members) {
    DeviceProfile& last = profile.devices[members[0].rank];
    ++last.times_last;
    for (const LoggedMember& member : members)
      last.others_waited_seconds += to_seconds(wait_of(member) - wait_of(members[0]));
  });
  return profile;
}

std::string to_string(const Profile& profile) {
  std::string text = fmt::format("{:<22} {:<9} {:>10} {:>12} {:>10}\n", "op", "device", "calls",
                                 "ms", "us a call");
  for (const auto& [op, device, calls, seconds] : profile.ops) {
    // A fused kernel is named after all its ops, and so gets a line of its own.
    const bool is_long = op.size() > 22;
    if (is_long) text += op + '\n';
    text += fmt::format("{:<22} {:<9} {:>10} {:>12.3f} {:>10.2f}\n", is_long ? "" : op,
                        to_string(device), calls, 1e3 * seconds,
                        1e6 * seconds / static_cast<double>(calls));
  }
  text += fmt::format("\n{:<9} {:>10} {:>12} {:>10} {:>18}\n", "device", "peak MiB", "waited, ms",
                      "came last", "others waited, ms");
  for (const DeviceProfile& each : profile.devices) {
    text += fmt::format("{:<9} {:>10.3f} {:>12.3f} {:>10} {:>18.3f}\n", to_string(each.device),
                        static_cast<double>(each.peak_bytes) / 0x1p20, 1e3 * each.waited_seconds,
                        each.times_last, 1e3 * each.others_waited_seconds);
  }
  const auto slowest =
      std::ranges::max_element(profile.devices, {}, &DeviceProfile::others_waited_seconds);
  if (slowest != profile.devices.end() && slowest->others_waited_seconds > 0)
    text += fmt::format("The others waited longest for {}.\n", to_string(slowest->device));
  return text;
}

}  // namespace rondo
