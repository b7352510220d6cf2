// Throwing an Error with a formatted message.
#pragma once

#include <fmt/core.h>

#include <string>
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

/// A caller may have cast any number to an enum that has `count` values.
template <class Enum>
void check_enum(Enum value, std::size_t count, std::string_view name) {
  if (static_cast<std::size_t>(value) >= count)
    refuse("{} is not a value of {}", static_cast<int>(value), name);
}

/// The failure of `status` under another message. Whoever reads either has read both, so it is
/// logged as unread at most once.
Status reworded(const Status& status, std::string message);

/// A *loss*: a failure which says that the job's processes are no longer all together, so that a
/// runtime of those that are left could go on. It may name no rank.
Status loss_of(const Status& cause, std::span<const std::size_t> lost_ranks = {});
bool is_loss(const Status& status) noexcept;

/// A failure of its own that says the same, and is logged as unread even if `status` has been read.
Status restated(const Status& status);

/// The failure of `status`, with `context: ` before the message.
Status with_context(std::string_view context, const Status& status);

}  // namespace rondo
