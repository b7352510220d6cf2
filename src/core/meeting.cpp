#include "core/meeting.hpp"

#include <fmt/core.h>

#include "core/hash.hpp"

namespace rondo {

Meeting Meeting::of(const CollectiveCall& call, Device device) {
  if (call.kind == CollectiveKind::send) return {.key = *call.key, .from = device, .to = call.peer};
  if (call.kind == CollectiveKind::receive)
    return {.key = *call.key, .from = call.peer, .to = device};
  return {.key = *call.key, .group = call.group};
}

std::size_t Meeting::participant_of(const CollectiveCall& call, Device device) {
  if (call.is_point_to_point()) return call.kind == CollectiveKind::send ? sender : receiver;
  return *call.group->rank_of(device);
}

std::size_t Meeting::Hash::operator()(const Meeting& meeting) const noexcept {
  const std::uint64_t parties =
      meeting.group ? hash_text(meeting.group->name()) : mix(meeting.from.index, meeting.to.index);
  return mix(hash_text(meeting.key), parties + meeting.team);
}

std::uint64_t digest_of(const Meeting& meeting) noexcept {
  std::uint64_t hash = mix(Meeting::Hash()(meeting), meeting.group ? 1 : 0);
  for (std::size_t participant = 0; participant < meeting.participants(); ++participant) {
    const Device device = meeting.device(participant);
    hash = mix(mix(hash, static_cast<std::uint64_t>(device.kind)),
               static_cast<std::uint64_t>(device.index));
  }
  return hash;
}

std::function<bool(const Meeting&)> keys_of(Group group, std::optional<std::string> key) {
  return [group = std::move(group), key = std::move(key)](const Meeting& meeting) {
    if (key && meeting.key != *key) return false;
    return meeting.group ? *meeting.group == group
                         : group.rank_of(meeting.from) && group.rank_of(meeting.to);
  };
}

std::string to_string(const Meeting& meeting) {
  if (meeting.is_from_any) {
    return fmt::format("key \"{}\" from any member of group \"{}\" to {}", meeting.key,
                       meeting.group->name(), to_string(meeting.to));
  }
  if (meeting.group)
    return fmt::format("key \"{}\" of group \"{}\"", meeting.key, meeting.group->name());
  return fmt::format("key \"{}\" from {} to {}", meeting.key, to_string(meeting.from),
                     to_string(meeting.to));
}

std::string devices_are(const Meeting& meeting, std::span<const std::size_t> participants) {
  constexpr std::size_t most_listed = 16;
  std::string text;
  for (const std::size_t participant :
       participants.first(std::min(participants.size(), most_listed))) {
    text += (text.empty() ? "" : ", ") + to_string(meeting.device(participant));
  }
  if (participants.size() > most_listed)
    text += fmt::format(" and {} more", participants.size() - most_listed);
  return text + (participants.size() == 1 ? " is" : " are");
}

}  // namespace rondo
