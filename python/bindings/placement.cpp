#include "placement.hpp"

#include <string>

namespace rondo::python {

std::optional<Placement> placement_from(nb::handle where) {
  if (where.is_none()) return std::nullopt;
  if (nb::isinstance<Group>(where)) return nb::cast<Group>(where);
  if (nb::isinstance<Device>(where)) return nb::cast<Device>(where);
  // An implicit conversion would hide what is wrong with the name.
  if (nb::isinstance<nb::str>(where)) return nb::cast<Device>(nb::type<Device>()(where));
  const std::string given = nb::repr(where).c_str();
  throw nb::type_error(("expected a device or a group, but got " + given).c_str());
}

nb::object object_of(const Placement& placement) {
  if (const Group* const group = placement.group()) return nb::cast(*group, nb::rv_policy::copy);
  return nb::cast(placement.devices()[0], nb::rv_policy::copy);
}

}  // namespace rondo::python
