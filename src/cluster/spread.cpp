#include "cluster/spread.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/split.hpp"
#include "core/text.hpp"

namespace rondo {

std::string process_name(std::size_t number, std::span<const Device> devices) {
  if (devices.empty()) return fmt::format("process {}", number);
  return fmt::format("process {} ({}{})", number,
                     devices.size() > 1 ? to_string(devices.front()) + " to " : "",
                     to_string(devices.back()));
}

Spread::Spread(Group devices, std::size_t process, std::size_t processes,
               std::span<const std::size_t> counts, std::vector<std::uint32_t> hosts)
    : devices_(std::move(devices)), process_(process), hosts_(std::move(hosts)) {
  if (!counts.empty() && counts.size() != processes) {
    refuse("devices per process are given for {}, but there {} {}", counts.size(),
           processes == 1 ? "is" : "are", processes);
  }
  std::size_t total = 0;
  for (std::uint32_t each = 0; each < processes; ++each) {
    everyone_.push_back(each);
    const std::size_t count =
        counts.empty() ? static_cast<std::size_t>(
                             part_of(std::ssize(devices_.devices()), processes, each).count)
                       : std::min(counts[each], max_devices + 1);
    total += count;
    if (total <= devices_.size()) owners_.insert(owners_.end(), count, each);
  }
  if (total != devices_.size()) {
    refuse("the devices per process must add up to the runtime's {}",
           counted(devices_.size(), "device"));
  }
}

std::uint32_t Spread::process_of(Device device) const {
  const auto rank = devices_.rank_of(device);
  if (!rank) fail(Code::not_found, "this runtime has no device {}", to_string(device));
  return owners_[*rank];
}

Processes Spread::processes_of(std::span<const Device> devices) const {
  Processes found;
  for (const Device device : devices) found.push_back(process_of(device));
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

std::span<const Device> Spread::devices_of(std::size_t process) const {
  const auto block = std::ranges::equal_range(owners_, process);
  return devices_.devices().subspan(static_cast<std::size_t>(block.begin() - owners_.begin()),
                                    block.size());
}

Status Spread::loss_of(std::size_t process, std::string_view how) const {
  const std::span<const Device> devices = devices_of(process);
  std::vector<std::size_t> ranks(devices.size());
  std::iota(ranks.begin(), ranks.end(), devices.data() - devices_.devices().data());
  return rondo::loss_of({Code::unavailable, fmt::format("{} {}", name_of(process), how)}, ranks);
}

std::string Spread::summary() const {
  std::uint64_t hash = 0;
  for (std::size_t rank = 0; rank < owners_.size(); ++rank)
    hash = mix(mix(hash, hash_text(to_string(devices_[rank]))), owners_[rank]);
  return fmt::format("{} (layout {:08x})", counted(devices_.size(), "device"), hash >> 32);
}

}  // namespace rondo
