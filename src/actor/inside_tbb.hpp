// Whether a forked child may use TBB. A thread that was inside TBB at the fork may hold one of its
// locks for ever in the child, and one that slept there is still on its lists.
#pragma once

#include <cstddef>

namespace rondo {

/// Lives while a thread may be inside TBB for a pool. A fork waits a moment for all these to end.
class InsideTbb {
 public:
  InsideTbb() noexcept { add(1); }
  InsideTbb(const InsideTbb&) = delete;
  InsideTbb& operator=(const InsideTbb&) = delete;
  ~InsideTbb() { add(-1); }

  /// For a pool that is about to start. Throws `failed_precondition` if some thread was inside TBB
  /// when this process, or one that it descends from, was forked.
  static void check_forks();

  /// Takes an `InsideTbb` back while it lives, for a thread that rests outside TBB.
  class Pause {
   public:
    Pause() noexcept { add(-1); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { add(1); }
  };

 private:
  static void add(std::ptrdiff_t change) noexcept;
};

}  // namespace rondo
