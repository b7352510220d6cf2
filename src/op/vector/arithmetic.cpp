// The four operations of arithmetic, and min and max.
#include "op/vector/loops.hpp"
#include "op/vector/refusals.hpp"
#include "op/vector/repeat.hpp"
#include "op/vector/scalar.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "op/vector/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "op/vector/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::simd::HWY_NAMESPACE {
namespace {

struct Sum {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag, Vector left, Vector right) {
    return hn::Add(left, unless_after_nan(left, right));
  }
};

struct Difference {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag, Vector left, Vector right) {
    return hn::Sub(left, right);
  }
};

struct Product {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag, Vector left, Vector right) {
    return hn::Mul(left, unless_after_nan(left, right));
  }
};

struct Quotient {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag, Vector left, Vector right) {
    return hn::Div(left, right);
  }
};

template <bool Least>
struct Extreme {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag, Vector left, Vector right) {
    Vector result = Least ? hn::Min(left, right) : hn::Max(left, right);
    // Instruction sets differ on zeros of both signs, and on NaN.
    if constexpr (std::is_floating_point_v<hn::TFromD<Tag>>) {
      const Vector if_equal = Least ? hn::Or(left, right) : hn::And(left, right);
      result = hn::IfThenElse(hn::Eq(left, right), if_equal, result);
      result = hn::IfThenElse(hn::Eq(right, right), result, right);
      result = hn::IfThenElse(hn::Eq(left, left), result, left);
    }
    return result;
  }
};

// For the widths that Highway 1.0 cannot multiply everywhere.
template <class T>
HWY_NOINLINE void multiply_plainly(const std::byte* left, const std::byte* right, std::byte* out,
                                   std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) {
    as<T>(out)[index] = static_cast<T>(as<T>(left)[index] * as<T>(right)[index]);
  }
}

template <class T>
HWY_NOINLINE void divide_integers(const std::byte* left, const std::byte* right, std::byte* out,
                                  std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) {
    const T dividend = as<T>(left)[index];
    const T divisor = as<T>(right)[index];
    if (divisor == 0) refuse_zero_divisor(dividend);
    as<T>(out)[index] = scalar::quotient(dividend, divisor);
  }
}

template <Arithmetic Operation, class T>
constexpr BinaryLoop contiguous() {
  if constexpr (Half<T>) {
    return widened_two<T, contiguous<Operation, float>()>;
  } else if constexpr (Operation == Arithmetic::min || Operation == Arithmetic::max) {
    return map_two<T, Extreme<Operation == Arithmetic::min>>;
  } else if constexpr (Operation == Arithmetic::add) {
    return map_two<Wrapping<T>, Sum>;
  } else if constexpr (Operation == Arithmetic::subtract) {
    return map_two<Wrapping<T>, Difference>;
  } else if constexpr (Operation == Arithmetic::divide && std::is_integral_v<T>) {
    return divide_integers<T>;
  } else if constexpr (Operation == Arithmetic::divide) {
    return map_two<T, Quotient>;
  } else if constexpr (std::is_integral_v<T> && (sizeof(T) == 1 || sizeof(T) == 8)) {
    return multiply_plainly<Wrapping<T>>;
  } else {
    return map_two<Wrapping<T>, Product>;
  }
}

HWY_NOINLINE void run_with(const std::byte* left, const std::byte* right, std::byte* out,
                           std::int64_t count, BinaryLoop loop, std::int64_t size,
                           Repeated repeated) {
  const std::array operands{LoopOperand{left, size, repeated == Repeated::left},
                            LoopOperand{right, size, repeated == Repeated::right}};
  run_repeating(loop, operands, out, size, count);
}

template <BinaryLoop loop, std::int64_t Size, Repeated Side>
void repeating(const std::byte* left, const std::byte* right, std::byte* out, std::int64_t count) {
  run_with(left, right, out, count, loop, Size, Side);
}

// In the order of Repeated, and then of Arithmetic.
template <Arithmetic Operation, class T, BinaryLoop loop = contiguous<Operation, T>()>
constexpr std::array<BinaryLoop, 3> forms{loop, repeating<loop, sizeof(T), Repeated::left>,
                                          repeating<loop, sizeof(T), Repeated::right>};
template <class T>
constexpr std::array operations{forms<Arithmetic::add, T>,      forms<Arithmetic::subtract, T>,
                                forms<Arithmetic::multiply, T>, forms<Arithmetic::divide, T>,
                                forms<Arithmetic::min, T>,      forms<Arithmetic::max, T>};

BinaryLoop find_arithmetic(Arithmetic operation, DType dtype, Repeated repeated) {
  if (dtype == DType::boolean && operation != Arithmetic::min && operation != Arithmetic::max) {
    return nullptr;
  }
  return visit_dtype(dtype, [=]<class T>(std::type_identity<T>) {
    using Lane = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    return operations<Lane>[static_cast<std::size_t>(operation)]
                           [static_cast<std::size_t>(repeated)];
  });
}

}  // namespace
}  // namespace rondo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo {
namespace simd {
HWY_EXPORT(find_arithmetic);
}

BinaryLoop arithmetic_loop(Arithmetic operation, DType dtype, Repeated repeated) {
  using namespace simd;
  return HWY_DYNAMIC_DISPATCH(find_arithmetic)(operation, dtype, repeated);
}

}  // namespace rondo
#endif
