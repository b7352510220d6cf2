// The version of the library that is linked.
#pragma once

#include <string_view>

namespace rondo {

/// As `major.minor.patch`.
std::string_view version() noexcept;

}  // namespace rondo
