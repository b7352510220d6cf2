// The loads and stores of a card's memory. Bodies make them all here, so the host can count them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <unordered_set>

#include "gpu/work/portable.hpp"

namespace rondo::work {

#ifndef __CUDACC__
/// What one launch has moved on the host.
struct Traffic {
  /// The unit in which a card fills its caches.
  static constexpr std::size_t sector_bytes = 32;

  std::size_t bytes = 0;
  std::unordered_set<std::uintptr_t> cached_sectors;
};

/// The traffic of the launch which this thread is running, or null.
inline thread_local Traffic* traffic = nullptr;
#endif

template <class Value>
RONDO_ANYWHERE Value load_whole(const Value* from) {
#ifndef __CUDACC__
  if (traffic != nullptr) traffic->bytes += sizeof(Value);
#endif
  return *from;
}

/// For an operand that every row reads, such as a norm's scale. A card fetches it once and then
/// finds it in its cache, so the host counts it once a launch.
template <class Value>
RONDO_ANYWHERE Value load_cached(const Value* from) {
#ifndef __CUDACC__
  const std::uintptr_t sector = reinterpret_cast<std::uintptr_t>(from) / Traffic::sector_bytes;
  if (traffic != nullptr && traffic->cached_sectors.insert(sector).second)
    traffic->bytes += Traffic::sector_bytes;
#endif
  return *from;
}

/// An assignment, as one instruction. nvcc splits a plain one into elements where it repeats the
/// same value in a loop.
template <class Value>
RONDO_ANYWHERE void store_whole(Value* to, const std::type_identity_t<Value>& value) {
#ifndef __CUDACC__
  if (traffic != nullptr) traffic->bytes += sizeof(Value);
#endif
#ifdef __CUDA_ARCH__
  if constexpr (alignof(Value) == sizeof(Value) && sizeof(Value) >= sizeof(uint2)) {
    using Words = std::conditional_t<sizeof(Value) == sizeof(uint2), uint2, uint4>;
    Words words;
    memcpy(&words, &value, sizeof(words));
    __stwb(reinterpret_cast<Words*>(to), words);
  } else {
    *to = value;
  }
#else
  *to = value;
#endif
}

}  // namespace rondo::work
