#include "actor/tbb_place.hpp"

#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_arena.h>

namespace rondo {

const void* tbb_place() noexcept {
  if (const void* const task = tbb::task::current_context()) return task;
  // TBB has no way to compare arenas but through this protected member.
  struct Current : tbb::task_arena {
    Current() : task_arena(tbb::attach{}) {}
    [[nodiscard]] const void* identity() const noexcept { return my_arena; }
  };
  return Current().identity();
}

}  // namespace rondo
