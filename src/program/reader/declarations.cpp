#include "program/reader/declarations.hpp"

#include "core/buffer.hpp"
#include "core/text.hpp"
#include "program/reader/attachments.hpp"
#include "program/reader/literal.hpp"

namespace rondo {
namespace {

using Kind = YamlValue::Kind;

// Reads the value of a key that must be there, and names the key if that fails.
template <class Read>
auto read_key(const YamlValue& mapping, std::string_view key, const Read& read) {
  const YamlValue& value = mapping.at(key);
  return value.about("key", key, [&] { return read(value); });
}

Group read_devices(const YamlValue& declared, std::string group_name) {
  std::vector<Device> devices;
  if (declared.is(Kind::scalar)) {
    declared.refuse("expected counts, as {{cpu: 2}}, or a list, as [cpu:0, cpu:1], not {}",
                    declared.describe());
  }
  if (declared.is(Kind::list)) {
    for (const YamlValue& name : declared.list()) {
      const std::optional<Device> device = parse_device(name.text());
      if (!device) name.refuse("{} is not a device, such as cpu:0 or gpu:1", name.describe());
      devices.push_back(*device);
    }
  } else {
    for (const auto& [kind, number] : declared.mapping()) {
      const std::optional<Device> first = parse_device(fmt::format("{}:0", kind.text()));
      if (!first) kind.refuse("unknown key {}; the kinds are cpu and gpu", kind.describe());
      const std::int64_t count = read_integer(number);
      if (count < 0) number.refuse("there cannot be {} devices", number.describe());
      if (std::cmp_greater(count, max_devices - devices.size())) {
        number.fail(Code::resource_exhausted, "{} devices are past the limit of {}", count,
                    max_devices);
      }
      for (int index = 0; index < count; ++index) devices.push_back({first->kind, index});
    }
  }
  if (devices.empty()) declared.refuse("a program needs at least one device");
  return {std::move(group_name), std::move(devices)};
}

}  // namespace

Declarations::Declarations(Document& document, const YamlValue& root,
                           const std::filesystem::path& folder,
                           const std::unordered_set<std::string_view>& reshapable, bool may_train)
    : document_(document), root_(root), may_train_(may_train), labels_(root) {
  groups_.push_back(read_key(root, "devices", [&](const YamlValue& declared) {
    return read_devices(declared, labels_.of(Labels::Kind::group, "all"));
  }));
  group_names_.add("all");
  for (const KeyedValue& entry : root.mapping_at("groups")) add_group(entry.key, entry.value);
  if (root.find("seed") != nullptr) seed_ = read_key(root, "seed", read_integer);
  read_mesh();
  for (const YamlValue& variable : root.list_at("variables")) add_variable(variable, reshapable);
  datasets_ = DatasetReader(root, folder, [&] {
    const std::optional<std::filesystem::path> weights = weights_path();
    return weights ? root.at("weights").here([&] { return read_saved_tables(*weights); })
                   : SavedTables();
  }());
  labels_.check(Labels::Kind::group, group_names_);
  labels_.check(Labels::Kind::variable, variable_names_);
}

void Declarations::add_group(const YamlValue& name, const YamlValue& members) {
  if (name.text() == "all") name.refuse("the group \"all\" is built in; choose another name");
  if (parse_device(name.text())) {
    name.refuse("the group name {} would be read as a device", name.describe());
  }
  group_names_.add(name);
  std::vector<Device> devices;
  members.about("group", name.text(), [&] {
    for (const YamlValue& member : members.list()) devices.push_back(device(member.text(), member));
  });
  members.here([&] {
    groups_.emplace_back(labels_.of(Labels::Kind::group, name.text()), std::move(devices));
  });
}

Device Declarations::device(std::string_view name, const YamlValue& place) const {
  const std::optional<Device> device = parse_device(name);
  if (device && devices().rank_of(*device)) return *device;
  NearestName nearest(name);
  for (const Device known : devices().devices()) nearest.offer(to_string(known));
  place.fail(Code::not_found, "there is no device \"{}\"{}", name, nearest.suggestion());
}

const Group& Declarations::group(const YamlValue& name) const {
  return groups_[group_names_.find(name)];
}

Placement Declarations::placement(const YamlValue& name) const {
  const std::string_view text = name.text();
  if (group_names_.contains(text)) return group(name);
  if (parse_device(text)) return device(text, name);
  NearestName nearest(text);
  for (const std::string_view known : group_names_.all()) nearest.offer(known);
  for (const Device known : devices().devices()) nearest.offer(to_string(known));
  name.fail(Code::not_found, "there is no device or group \"{}\"{}", text, nearest.suggestion());
}

const Variable& Declarations::variable(const YamlValue& name) const {
  return variables_[variable_names_.find(name)];
}

std::size_t Declarations::dataset(const YamlValue& name) const { return datasets_.find(name); }

std::size_t Declarations::field(std::size_t dataset, const YamlValue& name) const {
  return datasets_.field(dataset, name);
}

}  // namespace rondo
