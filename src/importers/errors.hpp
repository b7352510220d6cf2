// Throwing an Error with a formatted message. The core library does not export its own way.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "rondo/status.hpp"

namespace rondo::importers {

template <class... Arguments>
[[noreturn]] void fail(Code code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {  // NOLINT(*-missing-std-forward)
  throw Error(code, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

/// Throws `invalid_argument`, which most mistakes are.
template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(Code::invalid_argument, format, std::forward<Arguments>(arguments)...);
}

}  // namespace rondo::importers
