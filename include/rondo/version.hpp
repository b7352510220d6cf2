// The version of the library that is linked.
#pragma once

#include <string_view>

#include "rondo/export.h"

namespace rondo {

/// The library's version, as `major.minor.patch`.
RONDO_API std::string_view version() noexcept;

}  // namespace rondo
