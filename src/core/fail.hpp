// Throwing an Error with a formatted message.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "rondo/status.hpp"

namespace rondo {

[[noreturn]] void throw_formatted(Code code, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
[[noreturn]] void fail(Code code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {  // NOLINT(*-missing-std-forward)
  throw_formatted(code, format, fmt::make_format_args(arguments...));
}

/// Throws `invalid_argument`, which most mistakes are.
template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(Code::invalid_argument, format, std::forward<Arguments>(arguments)...);
}

/// The same code, with `context: ` before the message.
Status with_context(std::string_view context, const Status& status);

}  // namespace rondo
