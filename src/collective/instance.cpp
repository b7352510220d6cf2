#include "collective/instance.hpp"

#include <fmt/core.h>

#include <algorithm>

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
  const Member* first = nullptr;
  for (std::size_t seat = 0; seat < instance.waiting.size(); ++seat) {
    if (const Member* member = instance.waiting[seat]) {
      there.push_back(seat);
      if (first == nullptr || member->arrival < first->arrival) first = member;
    } else if (instance.topic != nullptr && !instance.parcel &&
               instance.topic->votes[instance.span->owners[seat]].is_cast) {
      there.push_back(seat);
    } else if (seat != Meeting::sender || !instance.parcel) {
      missing.push_back(seat);
    }
  }
  if (first != nullptr) {
    text += fmt::format(": {} there ({}), for {:.3f} s;", devices_are(meeting, there),
                        first->title(), to_seconds(now - first->arrival));
  } else {
    text +=
        instance.parcel ? fmt::format(": {} was sent;", to_string(instance.parcel.type())) : ":";
  }
  return fmt::format("{} {} missing", text, devices_are(meeting, missing));
}

}  // namespace rondo
