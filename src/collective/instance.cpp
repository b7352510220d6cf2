#include "collective/instance.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "collective/rendezvous.hpp"
#include "core/text.hpp"

namespace rondo {

std::string name_of(const Instance& instance) {
  std::string key = to_string(*instance.meeting);
  if (!instance.channel || instance.is_stand_in) return key;
  return fmt::format("{}, use {}", key, instance.channel->use_of(instance.key.number));
}

std::string describe(const Instance& instance, Instant now) {
  const Meeting& meeting = *instance.meeting;
  std::string text = name_of(instance);
  if (!instance.failure.ok()) {
    return fmt::format("{}: failed, with {} still to hear: {}", text,
                       counted(instance.expected - instance.arrived, "member"),
                       instance.failure.message());
  }

  std::vector<std::size_t> there;
  std::vector<std::size_t> missing;
  std::vector<std::size_t> unheard;
  const auto presence_of = [&](std::size_t participant) {
    if (instance.topic == nullptr || instance.send_buffer) return Presence::missing;
    return instance.rendezvous->assembly()->presence_of(*instance.topic,
                                                        instance.span->owners[participant]);
  };
  const Member* first = nullptr;
  for (std::size_t participant = 0; participant < instance.waiting.size(); ++participant) {
    if (const Member* member = instance.waiting[participant]) {
      there.push_back(participant);
      if (first == nullptr || member->arrival < first->arrival) first = member;
    } else if (const Presence presence = presence_of(participant); presence != Presence::missing) {
      (presence == Presence::voted ? there : unheard).push_back(participant);
    } else if (participant != Meeting::sender || !instance.send_buffer) {
      missing.push_back(participant);
    }
  }
  if (first != nullptr) {
    text += fmt::format(": {} there ({}), for {:.3f} s;", devices_are(meeting, there),
                        first->title(), to_seconds(now - first->arrival));
  } else {
    text += instance.send_buffer
                ? fmt::format(": {} was sent;", to_string(instance.send_buffer.type()))
                : ":";
  }
  if (!missing.empty())
    text += fmt::format(" {} missing{}", devices_are(meeting, missing), unheard.empty() ? "" : ";");
  if (!unheard.empty())
    text += fmt::format(" {} yet to be heard from", devices_are(meeting, unheard));
  // Every process has voted, and a relay holds up the outcome.
  if (missing.empty() && unheard.empty()) text += " the votes are on their way";
  return text;
}

}  // namespace rondo
