// What the `rondo` command asks before it starts processes of its own.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "rondo/export.h"

namespace rondo::detail {

/// The variable that says that a launcher has started this process among others, as `NAME=value`.
RONDO_API std::optional<std::string> launcher_sign();

/// Whether hardly a thread but the caller is running on the machine.
RONDO_API bool has_machine_to_itself();

/// For one of the processes, before it starts its `threads`: keeps it to its own cores and node.
RONDO_API void take_own_cores(std::size_t process, std::size_t processes, std::size_t threads);

}  // namespace rondo::detail
