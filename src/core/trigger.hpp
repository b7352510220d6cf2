// Giving each callback and task an identity that is the same in every process.
#pragma once

#include <cstdint>

#include "rondo/future_core.hpp"

namespace rondo {

/// The trigger of a callback or a task that the running code makes now. `code` must last for as
/// long as the thread uses that source.
[[nodiscard]] detail::Trigger trigger_from_here(const char* code, std::uint32_t line = 0) noexcept;

/// For where this thread is in step with its partners in other processes.
void count_callbacks_afresh() noexcept;

/// Other than 0 for a callback or a task, and equal for those whose calls may meet.
[[nodiscard]] std::uint64_t running_callback() noexcept;

}  // namespace rondo
