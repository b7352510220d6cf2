// Where in TBB a thread is. TBB keeps that for the thread, and restores it as its calls return, so
// a fiber that switched away in the middle of one would hang or crash the others.
#pragma once

namespace rondo {

/// Stands for the task that this thread is running, or else for the arena that it is in.
[[nodiscard]] const void* tbb_place() noexcept;

}  // namespace rondo
