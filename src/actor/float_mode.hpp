// Whether a thread that is not the pool's would compute the same bits.
#pragma once

namespace rondo {

/// False where it cannot be told cheaply.
inline bool has_default_float_mode() noexcept {
#if defined(__x86_64__)
  constexpr unsigned raised_flags = 0x3f;
  constexpr unsigned nearest_with_subnormals_and_no_traps = 0x1f80;
  return (__builtin_ia32_stmxcsr() & ~raised_flags) == nearest_with_subnormals_and_no_traps;
#else
  return false;
#endif
}

}  // namespace rondo
