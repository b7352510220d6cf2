// Sharing an object among threads without sharing a cache line.
#pragma once

#include <memory>
#include <utility>

namespace rondo {

/// The same object under a count of its own, for a thread that copies the pointer often.
template <class T>
std::shared_ptr<T> counted_apart(std::shared_ptr<T> shared) {
  struct alignas(64) Keeper {
    std::shared_ptr<T> held;
  };
  T* const object = shared.get();
  return {std::make_shared<Keeper>(std::move(shared)), object};
}

/// Asks for all the lines of an object that another core has written, so that the waits overlap.
template <class T>
void fetch_for_writing(const T& object) noexcept {
  for (std::size_t offset = 0; offset < sizeof(T); offset += 64)
    __builtin_prefetch(reinterpret_cast<const std::byte*>(&object) + offset, 1);
}

}  // namespace rondo
