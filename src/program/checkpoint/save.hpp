// Saving a checkpoint in the background, from the parts that a job's processes have.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "program/checkpoint/saved_state.hpp"

namespace rondo {

/// Does the work on a thread that may block, and gives how it went.
[[nodiscard]] Future<Status> on_disk(const JobServices& services, std::function<void()> work);

/// Every process calls it with its own part, or with a failure that has kept it from having one,
/// and with a `scope` that sets this save's topics apart. Nothing may write to the tensors until
/// the future has settled. That happens alike in all, unless a process is lost, and a failure
/// leaves the last checkpoint whole. The save goes on if the future is dropped or cancelled.
Future<void> save_in_background(const JobServices& services, std::uint64_t scope,
                                const std::filesystem::path& path, Checkpoint own,
                                const Status& prepared = {});

}  // namespace rondo
