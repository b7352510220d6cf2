// Sharing an object among threads without sharing a cache line.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace rondo {

/// The object of `shared` under a count of its own, for a thread that copies the pointer often.
template <class T>
std::shared_ptr<T> counted_apart(std::shared_ptr<T> shared) {
  struct alignas(64) Keeper {
    std::shared_ptr<T> held;
  };
  T* const object = shared.get();
  return {std::make_shared<Keeper>(std::move(shared)), object};
}

/// Asks for all the lines of memory that another core has used, so that the waits overlap.
inline void fetch_for_writing(const void* memory, std::size_t bytes) noexcept {
  for (std::size_t offset = 0; offset < bytes; offset += 64) {
    const std::byte* const line = static_cast<const std::byte*>(memory) + offset;
#if defined(__x86_64__)
    // For the baseline instruction set, the builtin would only fetch for reading.
    asm volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
  }
}

}  // namespace rondo
