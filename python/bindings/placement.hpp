// A placement is a Device or a Group in Python, and has no class of its own.
#pragma once

#include <optional>

#include "module.hpp"
#include "rondo/device.hpp"

namespace rondo::python {

/// From a Device, its name or a Group. None gives none.
std::optional<Placement> placement_from(nb::handle where);
nb::object object_of(const Placement& placement);

}  // namespace rondo::python
