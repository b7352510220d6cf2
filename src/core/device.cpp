#include "rondo/device.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace rondo {
namespace {

void check_device_count(std::size_t count) {
  if (count > max_devices) {
    fail(Code::resource_exhausted, "{} devices are past the limit of {}", count, max_devices);
  }
}

}  // namespace

std::string_view name_of(DeviceKind kind) noexcept {
  return kind == DeviceKind::cpu ? "cpu" : "gpu";
}

std::string to_string(Device device) {
  return fmt::format("{}:{}", name_of(device.kind), device.index);
}

std::optional<Device> parse_device(std::string_view name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  int index = 0;
  const char* const end = name.data() + name.size();
  const auto [stop, problem] = std::from_chars(name.data() + colon + 1, end, index);
  if (problem != std::errc{} || stop != end || name[colon + 1] == '-') return std::nullopt;
  for (const DeviceKind kind : {DeviceKind::cpu, DeviceKind::gpu}) {
    if (equal_in_any_case(name.substr(0, colon), name_of(kind))) return Device{kind, index};
  }
  return std::nullopt;
}

struct Group::Members {
  std::string name;
  std::vector<Device> devices;
  std::vector<std::pair<Device, std::size_t>> sorted_ranks;
};

Group::Group(std::string name, std::vector<Device> devices) {
  if (devices.empty()) refuse("group \"{}\" has no devices", name);
  check_device_count(devices.size());
  std::vector<std::pair<Device, std::size_t>> ranks;
  ranks.reserve(devices.size());
  for (const Device device : devices) ranks.emplace_back(device, ranks.size());
  std::ranges::sort(ranks);
  const auto twice = std::ranges::adjacent_find(ranks, {}, &std::pair<Device, std::size_t>::first);
  if (twice != ranks.end()) refuse("group \"{}\" lists {} twice", name, to_string(twice->first));
  members_ = std::make_shared<const Members>(
      Members{std::move(name), std::move(devices), std::move(ranks)});
}

Group Group::of_cpus(std::size_t count) {
  check_device_count(count);
  std::vector<Device> devices(count);
  for (std::size_t rank = 0; rank < count; ++rank) devices[rank] = cpu(static_cast<int>(rank));
  return {"all", std::move(devices)};
}

const std::string& Group::name() const noexcept { return members_->name; }

std::span<const Device> Group::devices() const noexcept { return members_->devices; }

std::optional<std::size_t> Group::rank_of(Device device) const noexcept {
  const auto& ranks = members_->sorted_ranks;
  const auto found =
      std::ranges::lower_bound(ranks, device, {}, &std::pair<Device, std::size_t>::first);
  if (found == ranks.end() || found->first != device) return std::nullopt;
  return found->second;
}

bool Group::operator==(const Group& other) const noexcept {
  return members_ == other.members_ ||
         (name() == other.name() && members_->devices == other.members_->devices);
}

std::span<const Device> Placement::devices() const noexcept {
  return group_ ? group_->devices() : std::span(&device_, 1);
}

std::optional<std::size_t> Placement::rank_of(Device device) const noexcept {
  if (group_) return group_->rank_of(device);
  return device == device_ ? std::optional<std::size_t>(0) : std::nullopt;
}

std::string to_string(const Placement& placement) {
  const Group* group = placement.group();
  return group != nullptr ? fmt::format("group \"{}\"", group->name())
                          : to_string(placement.devices()[0]);
}

}  // namespace rondo
