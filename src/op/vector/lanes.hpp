// What the files of vector loops share. Highway compiles each of them once for every instruction
// set, so this header has Highway's toggling guard in place of `#pragma once`.
#if defined(RONDO_OP_VECTOR_LANES) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_OP_VECTOR_LANES
#undef RONDO_OP_VECTOR_LANES
#else
#define RONDO_OP_VECTOR_LANES
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "op/vector/loops.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
concept Half = std::is_same_v<T, F16> || std::is_same_v<T, BF16>;

/// The lane in which to add or multiply a T: integers wrap only where they are unsigned.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, hwy::UnsignedFromSize<sizeof(T)>, T>;

template <class T>
HWY_INLINE const T* as(const std::byte* data) {
  return reinterpret_cast<const T*>(data);
}
template <class T>
HWY_INLINE T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}
template <class T>
HWY_INLINE std::byte* bytes_of(T* data) {
  return reinterpret_cast<std::byte*>(data);
}

/// Calls `Step::run(tag, pointers...)` along the arrays: on whole vectors of `Lane`, then on single
/// lanes. So the tail goes through the same code as the body, and nothing past it is touched.
template <class Lane, class Step, class... Pointers>
HWY_INLINE void for_each_vector(std::int64_t count, Pointers... pointers) {
  const hn::ScalableTag<Lane> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  std::int64_t index = 0;
#pragma GCC unroll 4
  for (; index + lanes <= count; index += lanes) Step::run(tag, (pointers + index)...);
  for (; index < count; ++index) Step::run(hn::CappedTag<Lane, 1>(), (pointers + index)...);
}

/// The step that stores `Function::of(tag, vectors...)`, where all the arrays have one type.
template <class Function>
struct Map {
  template <class Tag, class T, class... Inputs>
  static HWY_INLINE void run(Tag tag, T* out, Inputs... inputs) {
    hn::StoreU(Function::of(tag, hn::LoadU(tag, inputs)...), tag, out);
  }
};

template <class T, class Function>
HWY_NOINLINE void map_one(const std::byte* in, std::byte* out, std::int64_t count) {
  for_each_vector<T, Map<Function>>(count, as<T>(out), as<T>(in));
}

template <class T, class Function>
HWY_NOINLINE void map_two(const std::byte* left, const std::byte* right, std::byte* out,
                          std::int64_t count) {
  for_each_vector<T, Map<Function>>(count, as<T>(out), as<T>(left), as<T>(right));
}

// The overloads of `run_widened` compute on f16 or bf16 with a loop for f32, a block at a time, and
// round once. The result of a binary loop may be bool instead. They are defined in cast.cpp.
void run_widened(DType half, UnaryLoop loop, const std::byte* in, std::byte* out,
                 std::int64_t count);
void run_widened(DType half, DType result, BinaryLoop loop, const std::byte* left,
                 const std::byte* right, std::byte* out, std::int64_t count);

template <Half T, UnaryLoop loop>
void widened_one(const std::byte* in, std::byte* out, std::int64_t count) {
  run_widened(dtype_of<T>, loop, in, out, count);
}

template <Half T, BinaryLoop loop, class Result = T>
void widened_two(const std::byte* left, const std::byte* right, std::byte* out,
                 std::int64_t count) {
  run_widened(dtype_of<T>, dtype_of<Result>, loop, left, right, out, count);
}

// Of two NaNs the processor passes on the first, but a compiler may swap the operands of a sum or
// a product. Hiding the second keeps the bits the same.
template <class Vector>
HWY_INLINE Vector unless_after_nan(Vector left, Vector right) {
  if constexpr (std::is_floating_point_v<hn::TFromV<Vector>>) {
    return hn::IfThenElseZero(hn::Eq(left, left), right);
  } else {
    return right;
  }
}

}  // namespace rondo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
