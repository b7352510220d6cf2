#include <fmt/format.h>
#include <nanobind/operators.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <string>
#include <vector>

#include "module.hpp"
#include "rondo/device.hpp"
#include "rondo/status.hpp"

namespace rondo::python {
namespace {

Device device_named(const std::string& name) {
  if (const auto device = parse_device(name)) return *device;
  throw Error(Code::invalid_argument,
              fmt::format(R"("{}" is no device; write one as "cpu:0" or "gpu:0")", name));
}

std::vector<Device> members_of(const Group& group) {
  return {group.devices().begin(), group.devices().end()};
}

}  // namespace

void bind_devices(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Device>(module, "Device")
      .def(
          "__init__",
          [](Device* self, const std::string& name) { new (self) Device(device_named(name)); },
          "name"_a)
      .def_prop_ro("kind", [](Device device) { return name_of(device.kind); })
      .def_ro("index", &Device::index)
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](Device device) { return nb::hash(nb::cast(to_string(device))); })
      .def("__str__", [](Device device) { return to_string(device); })
      .def("__repr__", [](Device device) { return "Device('" + to_string(device) + "')"; });
  nb::implicitly_convertible<nb::str, Device>();
  module.def("cpu", [](int index) { return device_named(to_string(cpu(index))); }, "index"_a);
  module.def("gpu", [](int index) { return device_named(to_string(gpu(index))); }, "index"_a);

  nb::class_<Group>(module, "Group")
      .def(nb::init<std::string, std::vector<Device>>(), "name"_a, "devices"_a)
      .def_static("of_cpus", &Group::of_cpus, "count"_a)
      .def_prop_ro("name", &Group::name)
      .def_prop_ro("devices", members_of)
      .def("rank_of", &Group::rank_of, "device"_a)
      .def("__len__", &Group::size)
      .def("__getitem__",
           [](const Group& group, nb::handle rank) -> nb::object {
             return nb::cast(members_of(group))[rank];
           })
      .def("__iter__", [](const Group& group) { return nb::iter(nb::cast(members_of(group))); })
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](const Group& group) { return nb::hash(nb::cast(group.name())); })
      .def("__repr__", [](const Group& group) {
        return nb::str("Group({!r}, {})").format(group.name(), members_of(group));
      });
}

}  // namespace rondo::python
