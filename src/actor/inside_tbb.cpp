#include "actor/inside_tbb.hpp"

#include <pthread.h>

#include <chrono>
#include <thread>

#include "actor/striped_count.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

// Sequentially consistent: a child that reads 0 has all that those threads wrote inside TBB.
constinit StripedCount threads_inside_tbb;
// The flag changes only in a child that has one thread.
constinit bool was_forked_inside_tbb = false;

// The threads of a pool whose last future has just settled are still on their way out.
void wait_for_threads_to_leave_tbb() {
  if (was_forked_inside_tbb) return;
  for (int tries = 0; tries < 200 && !threads_inside_tbb.is_zero(); ++tries)
    std::this_thread::sleep_for(std::chrono::microseconds(500));
}

void note_threads_left_inside_tbb() {
  if (!threads_inside_tbb.is_zero()) was_forked_inside_tbb = true;
}

}  // namespace

void InsideTbb::add(std::ptrdiff_t change) noexcept { threads_inside_tbb.own() += change; }

void InsideTbb::check_forks() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(wait_for_threads_to_leave_tbb, nullptr, note_threads_left_inside_tbb);
  if (!was_forked_inside_tbb) return;
  fail(Code::failed_precondition,
       "a forked child cannot start a runtime, since its parent had one at work, whose threads may "
       "have held locks; fork while none is running kernels or being waited for, or exec");
}

}  // namespace rondo
