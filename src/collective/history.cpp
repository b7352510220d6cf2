#include "collective/history.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

namespace rondo {

void History::record(const Member& member, Code outcome) {
  record(member.meeting->key, member.channel ? member.channel->use_of(member.key.number) : 0,
         member.signature(), outcome);
}

void History::record(std::string_view key, std::uint64_t use, const Signature& signature,
                     Code outcome) {
  Ring& ring = rings_[*devices_.rank_of(signature.device)];
  const std::lock_guard lock(ring.lock);
  Entry& entry = ring.entries[ring.count++ % ring.entries.size()];
  if (entry.key != key) entry.key = key;
  entry.kind = signature.call.kind;
  entry.use = use;
  entry.outcome = outcome;
  entry.type = signature.type;
}

std::string History::describe() const {
  std::string text;
  for (std::size_t device = 0; device < rings_.size(); ++device) {
    const Ring& ring = rings_[device];
    const std::lock_guard lock(ring.lock);
    if (ring.count == 0) continue;
    text += fmt::format("  {}, {} in all:", to_string(devices_[device]), ring.count);
    for (std::size_t index = ring.count - std::min(ring.count, ring.entries.size());
         index < ring.count; ++index) {
      const Entry& entry = ring.entries[index % ring.entries.size()];
      text += fmt::format(
          " {} \"{}\"{} {}{}", name_of(entry.kind), entry.key,
          entry.use != 0 ? fmt::format(" use {}", entry.use) : "",
          entry.outcome == Code::ok ? to_string(entry.type) : std::string(name_of(entry.outcome)),
          index + 1 < ring.count ? ";" : "\n");
    }
  }
  return text;
}

}  // namespace rondo
