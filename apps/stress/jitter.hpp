// The real pool, with threads held up at random wherever the runtime calls its scheduler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "actor/scheduler.hpp"

namespace rondo::stress {

/// The seed picks the number of threads, up to `most_threads`. TBB must allow the process as many.
std::shared_ptr<Scheduler> make_jittery_pool(std::uint64_t seed, std::size_t most_threads);

}  // namespace rondo::stress
