// Exp and Log, and the ops that are computed from their parts.
#include <array>
#include <cmath>
#include <concepts>
#include <numbers>

#include "gpu/work/functions.hpp"
#include "op/vector/refusals.hpp"
#include "op/vector/scalar.hpp"
#include "ops/families.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/math/exponential.cpp"
#include <hwy/foreach_target.h>

#include "ops/math/float_function.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::simd::HWY_NAMESPACE {
namespace {

using namespace ops;

// The high part has few bits, so that its product with any exponent is exact.
constexpr double ln2_high = 0.693359375;
constexpr double ln2_low = -2.121944400546905827679e-4;

// Taylor's series of (exp(x) - 1 - x) / x^2.
template <class T>
constexpr auto exp_series = [] {
  std::array<double, sizeof(T) == 4 ? 6 : 9> terms{0.5};
  for (std::size_t n = 1; n < terms.size(); ++n)
    terms[n] = terms[n - 1] / static_cast<double>(n + 2);
  return terms;
}();

// Taylor's series of (2 atanh(s) / s - 2) / s^2, in powers of s^2.
template <class T>
constexpr auto log_series = [] {
  std::array<double, sizeof(T) == 4 ? 4 : 7> terms{};
  for (std::size_t n = 0; n < terms.size(); ++n) terms[n] = 2 / static_cast<double>(2 * n + 3);
  return terms;
}();

// Taylor's series of erf(x) / x - 1, in powers of x^2.
constexpr auto erf_series = [] {
  std::array<double, 11> terms{};
  double numerator = 2 * std::numbers::inv_sqrtpi;
  for (std::size_t n = 0; n < terms.size(); ++n) {
    terms[n] = numerator / static_cast<double>(2 * n + 1);
    numerator /= -static_cast<double>(n + 1);
  }
  terms[0] -= 1;
  return terms;
}();

// Meets log(erfc(1 + t)) at the ten Chebyshev nodes of t from 0 to 3.
constexpr std::array log_erfc_fit{-1.849605502,   -2.638968075,    -8.431008491e-1, -4.159045722e-2,
                                  1.010486032e-2, -2.081732083e-3, 3.363859260e-4,  -3.845464207e-5,
                                  2.639243222e-6, -7.582682045e-8};

// NaN becomes `low`, at every instruction set.
template <class Tag, class Vector>
HWY_INLINE Vector held_to(Tag tag, Vector x, double low, double high) {
  const Vector lowest = constant(tag, low);
  return hn::Min(hn::IfThenElse(hn::Gt(x, lowest), x, lowest), constant(tag, high));
}

template <class Vector>
HWY_INLINE Vector keeping_nan(Vector x, Vector result) {
  return hn::IfThenElse(hn::Eq(x, x), result, x);
}

// Gives q and sets the integer n, such that exp(x) is (1 + q) 2^n as far as f32 can tell.
template <class Tag, class Vector>
HWY_INLINE Vector split_exp(Tag tag, Vector x, Vector& n) {
  using T = hn::TFromD<Tag>;
  // Beyond these, the result is zero or infinite.
  x = held_to(tag, x, -105, 89);
  // A number this large has no fraction, so adding it rounds to an integer.
  const Vector rounder = constant(tag, sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52);
  n = hn::Sub(hn::Add(hn::Mul(x, constant(tag, std::numbers::log2e)), rounder), rounder);
  const Vector rest =
      hn::Sub(hn::Sub(x, hn::Mul(n, constant(tag, ln2_high))), hn::Mul(n, constant(tag, ln2_low)));
  return hn::Add(rest, hn::Mul(hn::Mul(rest, rest), polynomial(tag, rest, exp_series<T>)));
}

// For an integer n from -126 to 127. The sum has the biased exponent in its lowest bits.
template <class Tag, class Vector>
HWY_INLINE Vector two_to_the(Tag tag, Vector n) {
  const auto bits =
      hn::BitCast(hn::RebindToUnsigned<Tag>(), hn::Add(n, constant(tag, 0x1p23 + 127)));
  return hn::BitCast(tag, hn::ShiftLeft<23>(bits));
}

// x 2^n, in two steps, since 2^n itself may be out of range. Only the second can round.
template <class Tag, class Vector>
HWY_INLINE Vector scaled(Tag tag, Vector x, Vector n) {
  const Vector first = hn::CopySignToAbs(constant(tag, 64), n);
  return hn::Mul(hn::Mul(x, two_to_the(tag, hn::Sub(n, first))), two_to_the(tag, first));
}

template <class Tag, class Vector>
HWY_INLINE Vector exp_of_number(Tag tag, Vector x) {
  Vector n;
  const Vector q = split_exp(tag, x, n);
  return scaled(tag, hn::Add(q, constant(tag, 1)), n);
}

// Gives f and sets the integer n, such that the magnitude x is (1 + f) 2^n, with 1 + f within a
// factor of sqrt(2) of 1. For zero and infinity, n is infinite.
template <class Tag, class Vector>
HWY_INLINE Vector split_log(Tag tag, Vector x, Vector& n) {
  const hn::RebindToSigned<Tag> integers;
  const auto is_subnormal = hn::Lt(x, constant(tag, 0x1p-126));
  const Vector normal = hn::IfThenElse(is_subnormal, hn::Mul(x, constant(tag, 0x1p23)), x);
  const auto lowest = hn::BitCast(integers, constant(tag, std::numbers::sqrt2 / 2));
  const auto above = hn::Sub(hn::BitCast(integers, normal), lowest);
  n = hn::Sub(hn::ConvertTo(tag, hn::ShiftRight<23>(above)),
              hn::IfThenElseZero(is_subnormal, constant(tag, 23)));
  n = hn::IfThenElse(hn::Eq(x, hn::Zero(tag)), hn::Set(tag, -infinity), n);
  n = hn::IfThenElse(hn::Eq(x, hn::Set(tag, infinity)), x, n);
  const auto significand = hn::Add(hn::And(above, hn::Set(integers, 0x7fffff)), lowest);
  return hn::Sub(hn::BitCast(tag, significand), constant(tag, 1));
}

// With s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2 s is f - s f. That leaves the exact f as
// the leading term.
template <class Tag, class Vector>
HWY_INLINE Vector join_log(Tag tag, Vector f, Vector n) {
  const Vector s = hn::Div(f, hn::Add(f, constant(tag, 2)));
  const Vector square = hn::Mul(s, s);
  const Vector series = hn::Mul(square, polynomial(tag, square, log_series<hn::TFromD<Tag>>));
  return hn::Add(hn::Mul(n, constant(tag, std::numbers::ln2)),
                 hn::Sub(f, hn::Mul(s, hn::Sub(f, series))));
}

struct Exp {
  static double of(double x) { return std::exp(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    return keeping_nan(x, exp_of_number(tag, x));
  }
};

struct Log {
  static double of(double x) { return std::log(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    Vector n;
    const Vector f = split_log(tag, hn::Abs(x), n);
    return hn::IfThenElse(hn::Ge(x, hn::Zero(tag)), join_log(tag, f, n),
                          hn::Set(tag, not_a_number));
  }
};

// With exp(-|x|) nothing overflows, and small results keep their accuracy.
struct Sigmoid {
  static double of(double x) {
    const double small = std::exp(-std::abs(x));
    return (x < 0 ? small : 1) / (1 + small);
  }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    const Vector one = constant(tag, 1);
    const Vector small = exp_of_number(tag, hn::Neg(hn::Abs(x)));
    const Vector numerator = hn::IfThenElse(hn::Lt(x, hn::Zero(tag)), small, one);
    return keeping_nan(x, hn::Div(numerator, hn::Add(one, small)));
  }
};

// Tanh is t / (t + 2), where t = exp(2 x) - 1 is formed without cancellation.
struct Tanh {
  static double of(double x) { return std::tanh(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    const Vector magnitude = held_to(tag, hn::Abs(x), 0, 10);
    Vector n;
    const Vector q = split_exp(tag, hn::Add(magnitude, magnitude), n);
    const Vector power = two_to_the(tag, n);
    const Vector t = hn::Add(hn::Mul(q, power), hn::Sub(power, constant(tag, 1)));
    return keeping_nan(x, hn::CopySignToAbs(hn::Div(t, hn::Add(t, constant(tag, 2))), x));
  }
};

struct Erf {
  static double of(double x) { return std::erf(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    const Vector one = constant(tag, 1);
    const Vector magnitude = held_to(tag, hn::Abs(x), 0, 4);
    const Vector series = polynomial(tag, hn::Mul(magnitude, magnitude), erf_series);
    const Vector inner = hn::Add(magnitude, hn::Mul(magnitude, series));
    const Vector log_erfc = polynomial(tag, hn::Sub(magnitude, one), log_erfc_fit);
    const Vector outer = hn::Sub(one, exp_of_number(tag, log_erfc));
    return keeping_nan(x,
                       hn::CopySignToAbs(hn::IfThenElse(hn::Lt(magnitude, one), inner, outer), x));
  }
};

// A minimax fit of 2^f, for f from -1/2 to 1/2.
constexpr std::array exp2_fit{
    1.0, 6.931469776e-1, 2.402224200e-1, 5.550733756e-2, 9.671517999e-3, 1.326474252e-3};

// A minimax fit of log2 of the normal distribution's tail beyond m, for m from 0 to 6. It is
// weighted by the tail itself.
constexpr std::array log2_tail_fit{
    -1.0,           -1.151107925,    -4.591761040e-1, -5.261740956e-2,
    7.269598444e-3, -3.154484791e-4, -1.051873660e-4, 2.120025590e-5,
    -1.257615795e-6};

// For t from -126 to 128, and infinite above 127.5. It has half the steps of `exp_of_number`.
template <class Tag, class Vector>
HWY_INLINE Vector quick_exp2(Tag tag, Vector t) {
  const Vector rounder = constant(tag, 0x1.8p23);
  const Vector n = hn::Sub(hn::Add(t, rounder), rounder);
  return hn::Mul(polynomial(tag, hn::Sub(t, n), exp2_fit), two_to_the(tag, n));
}

// x / (1 + 2^t). The activations need only an error that is small beside x.
template <class Tag, class Vector>
HWY_INLINE Vector gated(Tag tag, Vector x, Vector t) {
  return hn::Div(x, hn::Add(constant(tag, 1), quick_exp2(tag, held_to(tag, t, -100, 128))));
}

struct Silu {
  static double of(double x) { return work::Silu::of(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    return gated(tag, x, hn::Mul(x, constant(tag, -std::numbers::log2e)));
  }
};

struct GeluTanh {
  static double of(double x) { return work::GeluTanh::of(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    constexpr std::array slope{-std::numbers::log2e * work::GeluTanh::linear,
                               -std::numbers::log2e * work::GeluTanh::cubic};
    return gated(tag, x, hn::Mul(x, polynomial(tag, hn::Mul(x, x), slope)));
  }
};

struct GeluErf {
  static double of(double x) { return work::GeluErf::of(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    const auto is_near = hn::Lt(hn::Abs(x), constant(tag, 6));
    const Vector magnitude = hn::IfThenElseZero(is_near, hn::Abs(x));
    const Vector tail =
        hn::IfThenElseZero(is_near, quick_exp2(tag, polynomial(tag, magnitude, log2_tail_fit)));
    const Vector rest = hn::Sub(constant(tag, 1), tail);
    return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(tag)), tail, rest));
  }
};

// The power is exp(y log |x|). The product is formed in f64, since exp magnifies its error.
struct Power {
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x, Vector y) {
    const hn::Rebind<double, Tag> doubles;
    Vector exponent;
    const Vector f = split_log(tag, hn::Abs(x), exponent);
    const auto log = join_log(doubles, hn::PromoteTo(doubles, f), hn::PromoteTo(doubles, exponent));
    auto n = hn::Zero(doubles);
    const auto q = split_exp(doubles, hn::Mul(log, hn::PromoteTo(doubles, y)), n);
    Vector result =
        scaled(tag, hn::DemoteTo(tag, hn::Add(q, constant(doubles, 1))), hn::DemoteTo(tag, n));

    const Vector zero = hn::Zero(tag);
    const Vector one = constant(tag, 1);
    const Vector nan = hn::Set(tag, not_a_number);
    result = hn::IfThenElse(hn::Eq(hn::Abs(x), one), one, result);

    // Every float from 2^24 on is an even integer.
    const hn::RebindToSigned<Tag> integers;
    const Vector magnitude = held_to(tag, hn::Abs(y), 0, 0x1p24);
    const auto whole = hn::ConvertTo(integers, magnitude);
    const auto sign_if_odd = hn::ShiftLeft<31>(hn::BitCast(hn::RebindToUnsigned<Tag>(), whole));
    const auto has_real_root = hn::Or(hn::Ge(x, zero), hn::Eq(x, hn::Set(tag, -infinity)));
    result = hn::IfThenElse(hn::Eq(hn::ConvertTo(tag, whole), magnitude),
                            hn::Or(result, hn::And(x, hn::BitCast(tag, sign_if_odd))),
                            hn::IfThenElse(has_real_root, result, nan));

    result = hn::IfThenElse(hn::And(hn::Eq(x, x), hn::Eq(y, y)), result, nan);
    return hn::IfThenElse(hn::Or(hn::Eq(x, one), hn::Eq(y, zero)), one, result);
  }
};

HWY_NOINLINE void power_f32(const std::byte* left, const std::byte* right, std::byte* out,
                            std::int64_t count) {
  map_padded<Power>(hn::Rebind<float, hn::ScalableTag<double>>(), count, as<float>(out),
                    as<float>(left), as<float>(right));
}

double power(double base, double exponent) { return std::pow(base, exponent); }

template <std::integral T>
T power(T base, T exponent) {
  if (scalar::power_divides_by_zero(base, exponent)) refuse_power_of_zero(exponent);
  return scalar::power(base, exponent);
}

template <class T>
void power_plainly(const std::byte* left, const std::byte* right, std::byte* out,
                   std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) {
    reinterpret_cast<T*>(out)[index] =
        power(reinterpret_cast<const T*>(left)[index], reinterpret_cast<const T*>(right)[index]);
  }
}

BinaryLoop power_loop(DType dtype) {
  return visit_dtype(dtype, []<class T>(std::type_identity<T>) -> BinaryLoop {
    if constexpr (Half<T>) {
      return widened_two<T, power_f32>;
    } else if constexpr (std::is_same_v<T, float>) {
      return power_f32;
    } else if constexpr (std::is_same_v<T, bool>) {
      return nullptr;
    } else {
      return power_plainly<T>;
    }
  });
}

double power_cost(DType dtype) { return is_float(dtype) && dtype != DType::f64 ? 4 : 10; }

// a^0 is constant: the factor b wins over an infinite power, in every higher derivative too.
Term power_by_base(const Operands& at) {
  return at.g * (at.b * at.a.apply("Pow", {at.b - at.b.number(1)}));
}

// 0^b counts as constant.
Term power_by_exponent(const Operands& at) {
  const Term base = at.a.apply("Equal", {at.a.number(0)}).apply("Where", {at.a.number(1), at.a});
  return at.g * (at.y * base.apply("Log"));
}

// Of x * sigmoid(u), where `steepness` is the slope of u.
Term gate_slope(const Term& x, const Term& u, const Term& steepness) {
  const Term open = u.apply("Sigmoid");
  return open + x * (open * (x.number(1) - open) * steepness);
}

Term gelu_tanh_gradient(const Term& g, const Term& x, const Term& /*y*/) {
  const Term linear = x.number(work::GeluTanh::linear);
  const Term quadratic = x.number(work::GeluTanh::cubic) * (x * x);
  return g * gate_slope(x, x * (linear + quadratic), linear + x.number(3) * quadratic);
}

Term gelu_erf_gradient(const Term& g, const Term& x, const Term& /*y*/) {
  constexpr double root_of_half = std::numbers::sqrt2 / 2;
  const Term half = x.number(0.5);
  const Term u = x * x.number(root_of_half);
  const Term density = (-(u * u)).apply("Exp") * x.number(std::numbers::inv_sqrtpi);
  return g * (half + half * u.apply("Erf") + u * density);
}

void add_activations(OpRegistry& registry) {
  registry.add(float_function<Silu>(
      "Silu", "Gives x * sigmoid(x).", work::function<work::Silu>,
      unary_rule([](auto& g, auto& x, auto&) { return g * gate_slope(x, x, x.number(1)); })));
  registry.add(float_function<GeluErf>("GeluErf", "Gives x / 2 * (1 + erf(x / sqrt(2))).",
                                       work::function<work::GeluErf>,
                                       unary_rule(gelu_erf_gradient)));
  registry.add(float_function<GeluTanh>(
      "GeluTanh", "Gives x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))).",
      work::function<work::GeluTanh>, unary_rule(gelu_tanh_gradient)));
}

UnaryLoop find_exp(DType dtype) { return float_loop<Exp>(dtype); }
UnaryLoop find_log(DType dtype) { return float_loop<Log>(dtype); }
UnaryLoop find_tanh(DType dtype) { return float_loop<Tanh>(dtype); }

void add_ops(OpRegistry& registry) {
  add_activations(registry);
  registry.add(float_function<Exp>("Exp", "Gives e to the power x.", work::function<work::Exp>,
                                   unary_rule([](auto& g, auto&, auto& y) { return g * y; })));
  registry.add(float_function<Log>(
      "Log", "Gives the natural logarithm: -inf at zero, and NaN below it.",
      work::function<work::Log>, unary_rule([](auto& g, auto& x, auto&) { return g / x; })));
  registry.add(float_function<Sigmoid>(
      "Sigmoid", "Gives 1 / (1 + exp(-x)).", work::function<work::Sigmoid>,
      unary_rule([](auto& g, auto&, auto& y) { return g * (y * (y.number(1) - y)); })));
  registry.add(float_function<Tanh>(
      "Tanh", "Gives the hyperbolic tangent.", work::function<work::Tanh>,
      unary_rule([](auto& g, auto&, auto& y) { return g * (y.number(1) - y * y); })));
  registry.add(float_function<Erf>("Erf", "Gives the error function.", work::function<work::Erf>,
                                   unary_rule([](auto& g, auto& x, auto&) {
                                     return g * ((-(x * x)).apply("Exp") *
                                                 x.number(2 * std::numbers::inv_sqrtpi));
                                   })));
  registry.add(with_gradient(
      dividing(elementwise_op("Pow",
                              "Gives a to the power b, broadcasting; integers wrap, cut a negative "
                              "power toward zero, and refuse a negative power of zero.",
                              number_dtypes(), power_loop, work::function<work::Power>,
                              power_cost)),
      binary_rule(power_by_base, power_by_exponent)));
}

}  // namespace
}  // namespace rondo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::ops {
using namespace simd;
HWY_EXPORT(add_ops);
HWY_EXPORT(find_exp);
HWY_EXPORT(find_log);
HWY_EXPORT(find_tanh);

void add_exponential_ops(OpRegistry& registry) { HWY_DYNAMIC_DISPATCH(add_ops)(registry); }
UnaryLoop exp_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_exp)(dtype); }
UnaryLoop log_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_log)(dtype); }
UnaryLoop tanh_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_tanh)(dtype); }

}  // namespace rondo::ops
#endif
