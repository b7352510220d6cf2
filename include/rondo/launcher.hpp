// What the `rondo` command asks before it starts processes of its own.
#pragma once

#include <optional>
#include <string>

#include "rondo/export.h"

namespace rondo::detail {

/// The variable that says that a launcher has started this process among others, as `NAME=value`.
RONDO_API std::optional<std::string> launcher_sign();

}  // namespace rondo::detail
