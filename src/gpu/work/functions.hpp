// What each elementwise op does to one element on a card. To add a function, write its struct and
// name it in `Functions`.
//
// A function derives from its family. The members of a family share one kernel for each dtype,
// which picks among them as it runs, and takes as many registers as the most demanding of them.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "gpu/work/arithmetic.hpp"
#include "gpu/work/elements.hpp"
#include "gpu/work/work.hpp"
#include "op/vector/scalar.hpp"

namespace rondo::work {

struct AnyFunction {};
template <class Named>
struct InFamily : AnyFunction {  // NOLINT(bugprone-crtp-constructor-accessibility): only a tag
  using Family = Named;
};

/// Functions of every dtype that need few registers, so that they fill a card with loads.
struct Cheap : InFamily<Cheap> {};
/// Functions of floats that cost more than their loads.
struct Costly : InFamily<Costly> {};
/// The costly functions that also have `of_integers`, which reports an element on which it fails.
struct Fallible : Costly {};
/// Functions of every dtype that give bool.
struct Predicate : InFamily<Predicate> {};

struct Add : Cheap {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return sum(a, b); }
};
struct Subtract : Cheap {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return difference(a, b); }
};
struct Multiply : Cheap {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return product(a, b); }
};
struct Min : Cheap {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return least(a, b); }
};
struct Max : Cheap {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return greatest(a, b); }
};
struct Negate : Cheap {
  RONDO_ANYWHERE static auto of(auto x) { return negated(x); }
};
struct Abs : Cheap {
  RONDO_ANYWHERE static auto of(auto x) { return magnitude(x); }
};
struct Relu : Cheap {
  RONDO_ANYWHERE static auto of(auto x) { return greatest(x, decltype(x){}); }
};
struct ReluGradient : Cheap {
  RONDO_ANYWHERE static auto of(auto gradient, auto x) { return x > 0 ? gradient : 0; }
};

struct Divide : Fallible {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return a / b; }
  RONDO_ANYWHERE static auto of_integers(auto a, auto b, const auto& report_value) {
    if (b == 0) report_value(a);
    return b == 0 ? 0 : scalar::quotient(a, b);
  }
};
struct Power : Fallible {
  // In f64, since a card's pow for f32 may miss even a whole result.
  RONDO_ANYWHERE static double of(double a, double b) { return std::pow(a, b); }
  RONDO_ANYWHERE static auto of_integers(auto a, auto b, const auto& report_value) {
    if (scalar::power_divides_by_zero(a, b)) report_value(b);
    return scalar::power(a, b);
  }
};
struct MulGradient : Costly {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return a == 0 || b == 0 ? 0 : a * b; }
};
struct DivGradient : Costly {
  RONDO_ANYWHERE static auto of(auto a, auto b) { return a == 0 ? 0 : a / b; }
};
struct Exp : Costly {
  RONDO_ANYWHERE static auto of(auto x) { return std::exp(x); }
};
struct Log : Costly {
  RONDO_ANYWHERE static auto of(auto x) { return std::log(x); }
};
struct Sqrt : Costly {
  RONDO_ANYWHERE static auto of(auto x) { return std::sqrt(x); }
};
struct Sigmoid : Costly {
  // With exp(-|x|) nothing overflows, and small results keep their accuracy.
  RONDO_ANYWHERE static auto of(auto x) {
    const auto small = std::exp(-std::fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
  }
};
struct Tanh : Costly {
  RONDO_ANYWHERE static auto of(auto x) { return std::tanh(x); }
};
struct Silu : Costly {
  RONDO_ANYWHERE static auto of(auto x) { return x / (1 + std::exp(-x)); }
};
struct GeluErf : Costly {
  template <class T>
  RONDO_ANYWHERE static T of(T x) {
    return x * T{0.5} * (1 + std::erf(x * static_cast<T>(std::numbers::sqrt2 / 2)));
  }
};
struct GeluTanh : Costly {
  /// This GELU is x * sigmoid(linear * x + cubic * x^3), which has no difference that could cancel.
  static constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double cubic = 0.044715 * linear;

  template <class T>
  RONDO_ANYWHERE static T of(T x) {
    return x / (1 + std::exp(-x * (static_cast<T>(linear) + static_cast<T>(cubic) * x * x)));
  }
};
struct Erf : Costly {
  RONDO_ANYWHERE static auto of(auto x) { return std::erf(x); }
};
struct Floor : Costly {
  RONDO_ANYWHERE static auto of(auto x) { return std::floor(x); }
};

/// Functions of floats that need a stack to reduce a huge angle, which the costly ones are spared.
struct Periodic : InFamily<Periodic> {};
struct Sin : Periodic {
  RONDO_ANYWHERE static auto of(auto x) { return std::sin(x); }
};
struct Cos : Periodic {
  RONDO_ANYWHERE static auto of(auto x) { return std::cos(x); }
};

/// Functions of floats that few models use. On a CPU too they are the C library's, in f64.
struct Rare : InFamily<Rare> {};
struct Tan : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::tan(x); }
};
struct Asin : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::asin(x); }
};
struct Acos : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::acos(x); }
};
struct Atan : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::atan(x); }
};
struct Sinh : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::sinh(x); }
};
struct Cosh : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::cosh(x); }
};
struct Asinh : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::asinh(x); }
};
struct Acosh : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::acosh(x); }
};
struct Atanh : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::atanh(x); }
};
struct Ceil : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::ceil(x); }
};
struct Round : Rare {
  RONDO_ANYWHERE static double of(double x) { return std::nearbyint(x); }
};
struct Softplus : Rare {
  RONDO_ANYWHERE static double of(double x) {
    return (x > 0 ? x : 0) + std::log1p(std::exp(-std::fabs(x)));
  }
};
struct FMod : Rare {
  RONDO_ANYWHERE static double of(double a, double b) { return std::fmod(a, b); }
};

struct Equal : Predicate {
  RONDO_ANYWHERE static bool of(auto a, auto b) { return a == b; }
};
struct Less : Predicate {
  RONDO_ANYWHERE static bool of(auto a, auto b) { return a < b; }
};
struct Greater : Predicate {
  RONDO_ANYWHERE static bool of(auto a, auto b) { return a > b; }
};
struct Not : Predicate {
  RONDO_ANYWHERE static bool of(auto x) { return x == 0; }
};

/// Select has three operands and only moves bits, so it is a family of its own.
struct Select : InFamily<Select> {
  RONDO_ANYWHERE static auto of(std::uint8_t flag, auto a, auto b) { return flag != 0 ? a : b; }
};

/// A member's `Function` is the number of those after it.
template <class First, class... Rest>
struct FunctionList {
  static constexpr auto first = static_cast<Function>(sizeof...(Rest));

  template <class Member>
  static constexpr Function value_of() {
    if constexpr (std::is_same_v<Member, First>) {
      return first;
    } else {
      return FunctionList<Rest...>::template value_of<Member>();
    }
  }

  /// Gives `visitor(Member{})` for the member that `value` stands for, which must derive from
  /// `Base`. The last such member is taken untested: a path with no result would cost registers.
  template <class Base, class Visitor>
  static constexpr auto visit(Function value, const Visitor& visitor) {
    if constexpr (!(std::is_base_of_v<Base, Rest> || ...)) {
      return visitor(First{});
    } else {
      if constexpr (std::is_base_of_v<Base, First>) {
        if (value == first) return visitor(First{});
      }
      return FunctionList<Rest...>::template visit<Base>(value, visitor);
    }
  }
};

using Functions =
    FunctionList<Add, Subtract, Multiply, Min, Max, Negate, Abs, Relu, ReluGradient, Divide, Power,
                 MulGradient, DivGradient, Exp, Log, Sqrt, Sigmoid, Tanh, Silu, GeluErf, GeluTanh,
                 Erf, Floor, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Ceil,
                 Round, Softplus, FMod, Equal, Less, Greater, Not, Select>;

/// The value that stands for one of the structs above in a piece of work.
template <class Member>
inline constexpr Function function = Functions::value_of<Member>();

}  // namespace rondo::work
