// Loops that compare, choose, or change a sign.
#include "op/vector/loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "op/vector/compare.cpp"
#include <hwy/foreach_target.h>

#include "op/vector/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::simd::HWY_NAMESPACE {
namespace {

template <class Tag>
constexpr bool has_floats = std::is_floating_point_v<hn::TFromD<Tag>>;

struct Negate {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    if constexpr (has_floats<Tag>) {
      return hn::Neg(x);
    } else {
      const hn::RebindToUnsigned<Tag> wrapping;
      return hn::BitCast(tag, hn::Sub(hn::Zero(wrapping), hn::BitCast(wrapping, x)));
    }
  }
};

struct Magnitude {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    if constexpr (has_floats<Tag>) {
      return hn::AndNot(hn::SignBit(tag), x);
    } else {
      return hn::Max(x, Negate::of(tag, x));
    }
  }
};

struct Relu {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    if constexpr (has_floats<Tag>) {
      return hn::IfThenZeroElse(hn::Le(x, hn::Zero(tag)), x);
    } else {
      return hn::Max(x, hn::Zero(tag));
    }
  }
};

struct ReluGradient {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector gradient, Vector x) {
    return hn::IfThenElseZero(hn::Gt(x, hn::Zero(tag)), gradient);
  }
};

struct MulGradient {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector a, Vector b) {
    const Vector zero = hn::Zero(tag);
    return hn::IfThenZeroElse(hn::Or(hn::Eq(a, zero), hn::Eq(b, zero)),
                              hn::Mul(a, unless_after_nan(a, b)));
  }
};

struct DivGradient {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector a, Vector b) {
    return hn::IfThenZeroElse(hn::Eq(a, hn::Zero(tag)), hn::Div(a, b));
  }
};

struct Not {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    return hn::Xor(x, hn::Set(tag, 1));
  }
};

enum class Relation { equal, less, greater };

template <Relation Tested>
struct Compare {
  template <class Tag, class T>
  static HWY_INLINE void run(Tag tag, const T* left, const T* right, std::uint8_t* out) {
    const auto first = hn::LoadU(tag, left);
    const auto second = hn::LoadU(tag, right);
    const auto holds = Tested == Relation::equal ? hn::Eq(first, second) : hn::Lt(first, second);
    const hn::RebindToUnsigned<Tag> wide;
    const auto flags = hn::IfThenElseZero(hn::RebindMask(wide, holds), hn::Set(wide, 1));
    if constexpr (sizeof(T) == 1) {
      hn::StoreU(flags, wide, out);
    } else {
      const hn::Rebind<std::uint8_t, Tag> narrow;
      hn::StoreU(hn::TruncateTo(narrow, flags), narrow, out);
    }
  }
};

template <class T, Relation Tested>
HWY_NOINLINE void compare(const std::byte* left, const std::byte* right, std::byte* out,
                          std::int64_t count) {
  if constexpr (Tested == Relation::greater) {
    compare<T, Relation::less>(right, left, out, count);
  } else {
    for_each_vector<T, Compare<Tested>>(count, as<T>(left), as<T>(right), as<std::uint8_t>(out));
  }
}

struct Select {
  template <class Tag>
  static HWY_INLINE auto load_flags(Tag tag, const std::uint8_t* in) {
    if constexpr (sizeof(hn::TFromD<Tag>) == 1) {
      return hn::LoadU(tag, in);
    } else {
      // Highway 1.0 reaches 64 bits only from 32.
      using Narrow = std::conditional_t<sizeof(hn::TFromD<Tag>) == 8, std::uint32_t, std::uint8_t>;
      return hn::PromoteTo(tag, load_flags(hn::Rebind<Narrow, Tag>(), in));
    }
  }

  template <class Tag, class T>
  static HWY_INLINE void run(Tag tag, const std::uint8_t* condition, const T* if_true,
                             const T* if_false, T* out) {
    const auto is_false = hn::Eq(load_flags(tag, condition), hn::Zero(tag));
    hn::StoreU(hn::IfThenElse(is_false, hn::LoadU(tag, if_false), hn::LoadU(tag, if_true)), tag,
               out);
  }
};

template <class T>
void select(const std::byte* condition, const std::byte* if_true, const std::byte* if_false,
            std::byte* out, std::int64_t count) {
  for_each_vector<T, Select>(count, as<std::uint8_t>(condition), as<T>(if_true), as<T>(if_false),
                             as<T>(out));
}

template <class Function>
UnaryLoop find_unary(DType dtype) {
  return visit_dtype(dtype, []<class T>(std::type_identity<T>) -> UnaryLoop {
    if constexpr (std::is_same_v<T, bool>) {
      return nullptr;
    } else if constexpr (Half<T>) {
      return widened_one<T, map_one<float, Function>>;
    } else if constexpr (std::is_same_v<Function, Negate>) {
      return map_one<Wrapping<T>, Negate>;
    } else if constexpr (std::is_unsigned_v<T>) {
      return cast_loop(dtype_of<T>, dtype_of<T>);
    } else {
      return map_one<T, Function>;
    }
  });
}

template <Relation Tested>
BinaryLoop find_comparison(DType dtype) {
  return visit_dtype(dtype, []<class T>(std::type_identity<T>) -> BinaryLoop {
    if constexpr (Half<T>) {
      return widened_two<T, compare<float, Tested>, bool>;
    } else if constexpr (Tested == Relation::equal) {
      return compare<Wrapping<T>, Tested>;
    } else if constexpr (std::is_same_v<T, bool>) {
      return nullptr;
    } else {
      return compare<T, Tested>;
    }
  });
}

UnaryLoop find_negate(DType dtype) { return find_unary<Negate>(dtype); }
UnaryLoop find_abs(DType dtype) { return find_unary<Magnitude>(dtype); }
UnaryLoop find_relu(DType dtype) { return find_unary<Relu>(dtype); }
BinaryLoop find_equal(DType dtype) { return find_comparison<Relation::equal>(dtype); }
BinaryLoop find_less(DType dtype) { return find_comparison<Relation::less>(dtype); }
BinaryLoop find_greater(DType dtype) { return find_comparison<Relation::greater>(dtype); }

UnaryLoop find_not(DType dtype) {
  return dtype == DType::boolean ? map_one<std::uint8_t, Not> : nullptr;
}

template <class Function>
BinaryLoop find_for_floats(DType dtype) {
  if (dtype == DType::f16) return widened_two<F16, map_two<float, Function>>;
  if (dtype == DType::bf16) return widened_two<BF16, map_two<float, Function>>;
  if (dtype == DType::f32) return map_two<float, Function>;
  return dtype == DType::f64 ? map_two<double, Function> : nullptr;
}

BinaryLoop find_relu_gradient(DType dtype) { return find_for_floats<ReluGradient>(dtype); }
BinaryLoop find_mul_gradient(DType dtype) { return find_for_floats<MulGradient>(dtype); }
BinaryLoop find_div_gradient(DType dtype) { return find_for_floats<DivGradient>(dtype); }

SelectLoop find_select(DType dtype) {
  return visit_dtype(dtype, []<class T>(std::type_identity<T>) -> SelectLoop {
    return select<hwy::UnsignedFromSize<sizeof(T)>>;
  });
}

}  // namespace
}  // namespace rondo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo {
namespace simd {
HWY_EXPORT(find_negate);
HWY_EXPORT(find_abs);
HWY_EXPORT(find_relu);
HWY_EXPORT(find_not);
HWY_EXPORT(find_relu_gradient);
HWY_EXPORT(find_mul_gradient);
HWY_EXPORT(find_div_gradient);
HWY_EXPORT(find_equal);
HWY_EXPORT(find_less);
HWY_EXPORT(find_greater);
HWY_EXPORT(find_select);
}  // namespace simd

using namespace simd;

UnaryLoop negate_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_negate)(dtype); }
UnaryLoop abs_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_abs)(dtype); }
UnaryLoop relu_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_relu)(dtype); }
UnaryLoop not_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_not)(dtype); }
BinaryLoop equal_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_equal)(dtype); }
BinaryLoop less_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_less)(dtype); }
BinaryLoop greater_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_greater)(dtype); }
SelectLoop select_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_select)(dtype); }
BinaryLoop mul_gradient_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_mul_gradient)(dtype); }
BinaryLoop div_gradient_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_div_gradient)(dtype); }

BinaryLoop relu_gradient_loop(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_relu_gradient)(dtype);
}

}  // namespace rondo
#endif
