// Giving each callback and task an identity that is the same in every process.
#pragma once

#include <cstdint>

#include "rondo/future_core.hpp"

namespace rondo {

/// For where this thread or callback is in step with its partners in other processes.
void count_callbacks_afresh() noexcept;

/// Sets the running callback apart from its partners, since it may skip calls that they make.
void note_throw_in_callback() noexcept;

/// Other than 0 for a callback or a task, and equal for those whose calls may meet.
[[nodiscard]] std::uint64_t running_callback() noexcept;

}  // namespace rondo
