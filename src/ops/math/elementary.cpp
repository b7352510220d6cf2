// The functions of one float that are not computed from Exp or Log.
#include <array>
#include <cmath>
#include <numbers>

#include "gpu/work/functions.hpp"
#include "ops/families.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/math/elementary.cpp"
#include <hwy/foreach_target.h>

#include "ops/math/float_function.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::simd::HWY_NAMESPACE {
namespace {

using namespace ops;

struct Sqrt {
  static double of(double x) { return std::sqrt(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    return hn::IfThenElse(hn::Ge(x, hn::Zero(tag)), hn::Sqrt(x), hn::Set(tag, not_a_number));
  }
};

// Floor is written out so that -0 and NaN give the same bits at every instruction set.
struct Floor {
  static double of(double x) { return std::isnan(x) ? x : std::floor(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    // A float this large has no fraction, so adding it rounds to an integer.
    const Vector large = constant(tag, 0x1p23);
    const Vector nearest = hn::CopySignToAbs(hn::Sub(hn::Add(hn::Abs(x), large), large), x);
    const Vector excess = hn::IfThenElseZero(hn::Gt(nearest, x), constant(tag, 1));
    return hn::IfThenElse(hn::Lt(hn::Abs(x), large), hn::Sub(nearest, excess), x);
  }
};

// The high part has 33 bits, so that its product with a factor of 20 bits is exact.
constexpr double pi_high = 0x1.921fb544p1;
constexpr double pi_low = 1.2154201013012385e-10;

// Taylor's series of sin(x) / x, in powers of x^2.
constexpr auto sine_series = [] {
  std::array<double, 7> terms{1};
  for (std::size_t n = 1; n < terms.size(); ++n)
    terms[n] = -terms[n - 1] / static_cast<double>(2 * n * (2 * n + 1));
  return terms;
}();

// Gives sin(x + phase pi) for a phase of 0 or 1/2, as (-1)^n sin(x - (n - phase) pi) with the
// integer n that brings the angle closest to zero. The subtraction cancels, so it is made in f64.
template <class Tag, class Vector>
HWY_INLINE Vector shifted_sine(Tag tag, Vector x, double phase) {
  const hn::Rebind<double, Tag> doubles;
  const auto wide = hn::PromoteTo(doubles, x);
  const auto shift = hn::Set(doubles, phase);
  const auto half_turns = hn::Add(hn::Mul(wide, hn::Set(doubles, std::numbers::inv_pi)), shift);
  // The sum has no fraction, and its lowest bit is that of n.
  const auto rounder = hn::Set(doubles, 0x1.8p52);
  const auto sum = hn::Add(half_turns, rounder);
  const auto factor = hn::Sub(hn::Sub(sum, rounder), shift);
  const auto angle = hn::Sub(hn::Sub(wide, hn::Mul(factor, hn::Set(doubles, pi_high))),
                             hn::Mul(factor, hn::Set(doubles, pi_low)));
  const auto sine = hn::Mul(angle, polynomial(doubles, hn::Mul(angle, angle), sine_series));
  const auto sign = hn::ShiftLeft<63>(hn::BitCast(hn::Rebind<std::uint64_t, Tag>(), sum));
  return hn::DemoteTo(tag, hn::Xor(sine, hn::BitCast(doubles, sign)));
}

template <bool IsCosine>
struct Sinusoid {
  static double of(double x) { return IsCosine ? std::cos(x) : std::sin(x); }
  template <class Tag, class Vector>
  static HWY_INLINE Vector of(Tag tag, Vector x) {
    // From here on the two parts of pi are too few, and the C library takes over.
    constexpr float huge = 0x1p20;
    const Vector result = shifted_sine(tag, x, IsCosine ? 0.5 : 0);
    if (hn::AllTrue(tag, hn::Lt(hn::Abs(x), hn::Set(tag, huge)))) return result;
    std::array<float, hn::MaxLanes(Tag())> in;
    std::array<float, hn::MaxLanes(Tag())> out;
    hn::StoreU(x, tag, in.data());
    hn::StoreU(result, tag, out.data());
    for (std::size_t lane = 0; lane < hn::Lanes(tag); ++lane) {
      if (!(std::abs(in[lane]) < huge)) out[lane] = static_cast<float>(of(in[lane]));
    }
    return hn::LoadU(tag, out.data());
  }
};

void add_ops(OpRegistry& registry) {
  registry.add(float_function<Sqrt>(
      "Sqrt", "Gives the square root, or NaN below zero.", work::function<work::Sqrt>,
      unary_rule([](auto& g, auto&, auto& y) { return g / (y + y); })));
  registry.add(float_function<Floor>(
      "Floor", "Gives the greatest whole number that is at most x; its gradient is zero.",
      work::function<work::Floor>, [](GradientContext&) {}));
  registry.add(float_function<Sinusoid<false>, double>(
      "Sin", "Gives the sine of x radians.", work::function<work::Sin>,
      unary_rule([](auto& g, auto& x, auto&) { return g * x.apply("Cos"); })));
  registry.add(float_function<Sinusoid<true>, double>(
      "Cos", "Gives the cosine of x radians.", work::function<work::Cos>,
      unary_rule([](auto& g, auto& x, auto&) { return g * -x.apply("Sin"); })));
}

}  // namespace
}  // namespace rondo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::ops {
using namespace simd;
HWY_EXPORT(add_ops);

void add_elementary_ops(OpRegistry& registry) { HWY_DYNAMIC_DISPATCH(add_ops)(registry); }

}  // namespace rondo::ops
#endif
