#include "op/vector/bitwise.hpp"

#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "op/vector/bitwise.cpp"
#include <hwy/foreach_target.h>

#include "op/vector/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::simd::HWY_NAMESPACE {
namespace {

template <Reduce Operation>
struct Bits {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag, Vector left, Vector right) {
    if constexpr (Operation == Reduce::bit_and) {
      return hn::And(left, right);
    } else if constexpr (Operation == Reduce::bit_or) {
      return hn::Or(left, right);
    } else {
      return hn::Xor(left, right);
    }
  }
};

template <Reduce Operation, std::int64_t Size>
void over_bytes(const std::byte* left, const std::byte* right, std::byte* out, std::int64_t count) {
  map_two<std::uint8_t, Bits<Operation>>(left, right, out, count * Size);
}

template <Reduce Operation>
constexpr std::array<BinaryLoop, 4> by_size{over_bytes<Operation, 1>, over_bytes<Operation, 2>,
                                            over_bytes<Operation, 4>, over_bytes<Operation, 8>};

BinaryLoop find_bitwise(Reduce reduce, DType dtype) {
  const auto size = static_cast<std::size_t>(std::countr_zero(size_of(dtype)));
  if (reduce == Reduce::bit_and) return by_size<Reduce::bit_and>[size];
  return reduce == Reduce::bit_or ? by_size<Reduce::bit_or>[size] : by_size<Reduce::bit_xor>[size];
}

}  // namespace
}  // namespace rondo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo {
namespace simd {
HWY_EXPORT(find_bitwise);
}

BinaryLoop bitwise_loop(Reduce reduce, DType dtype) {
  using namespace simd;
  return HWY_DYNAMIC_DISPATCH(find_bitwise)(reduce, dtype);
}

}  // namespace rondo
#endif
