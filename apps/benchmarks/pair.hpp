// The limit of what two threads can do: they are pinned, they spin, and their loops are vectorised.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstddef>
#include <thread>

#include "figures.hpp"

namespace rondo::benchmarks {

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define RONDO_WIDEST_VECTORS [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define RONDO_WIDEST_VECTORS
#endif

inline void pin_to_nth_core(int nth) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && nth-- != 0) CPU_CLR(core, &cores);
  }
  require(sched_setaffinity(0, sizeof cores, &cores) == 0, "the limits need two cores");
}

/// Seconds a call, as `seconds_a_call`, for `work(0)` and `work(1)` side by side between two
/// barriers.
template <class Work>
double seconds_a_pair(std::chrono::duration<double> time, const Work& work) {
  // Each release pairs with the other thread's acquire.
  alignas(128) std::atomic<std::size_t> begun = 0;
  alignas(128) std::atomic<std::size_t> ended = 0;
  double seconds = 0;
  const std::jthread second([&](const std::stop_token& stop) {
    pin_to_nth_core(1);
    for (std::size_t done = 0; !stop.stop_requested();) {
      if (begun.load(std::memory_order_acquire) == done) continue;
      work(1);
      ended.store(++done, std::memory_order_release);
    }
  });
  std::jthread([&] {
    pin_to_nth_core(0);
    std::size_t calls = 0;
    seconds = seconds_a_call(time, [&] {
      begun.store(++calls, std::memory_order_release);
      work(0);
      while (ended.load(std::memory_order_acquire) != calls) {
      }
    });
  }).join();
  return seconds;
}

}  // namespace rondo::benchmarks
