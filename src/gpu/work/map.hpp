// The bodies of elementwise work. A family of functions shares one body for each dtype, and picks
// among them as it runs, which costs little when every thread picks the same. The cheap functions
// are a family of their own, so that they need few registers and fill a card with loads.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "gpu/work/arithmetic.hpp"
#include "gpu/work/elements.hpp"
#include "gpu/work/work.hpp"
#include "op/vector/scalar.hpp"

namespace rondo::work {

/// Where one pack lies in the result and in each input.
struct MapPlace {
  std::int64_t out;
  Walk<Map::most_inputs>::Offsets in;
  int length;
};

template <class T, int Lanes>
RONDO_ANYWHERE Pack<T, Lanes> operand(const Map& map, const MapPlace& place, std::size_t index) {
  return Pack<T, Lanes>::load(as<T>(map.inputs[index]) + place.in[index],
                              map.repeated[index] ? 1 : place.length);
}

/// The first two inputs, widened. Where there is only one, it is both.
template <class T, int Lanes>
struct Operands {
  RONDO_ANYWHERE Operands(const Map& map, const MapPlace& place) {
    using Loaded = Pack<T, Lanes>;
    Loaded first;
    Loaded second;
    if (map.inputs[1] == nullptr) {
      first = second = operand<T, Lanes>(map, place, 0);
    } else if (const T* one = as<T>(map.inputs[0]) + place.in[0],
               *other = as<T>(map.inputs[1]) + place.in[1];
               !map.repeated[0] && !map.repeated[1] && Loaded::fits(one, place.length) &&
               Loaded::fits(other, place.length)) {
      // With no branch between them, both loads are in flight at once.
      first = *reinterpret_cast<const Loaded*>(one);
      second = *reinterpret_cast<const Loaded*>(other);
    } else {
      first = operand<T, Lanes>(map, place, 0);
      second = operand<T, Lanes>(map, place, 1);
    }
    left = widened(first);
    right = widened(second);
  }

  template <class Result = Computed<T>, class Formula>
  [[nodiscard]] RONDO_ANYWHERE Pack<Result, Lanes> each(const Formula& formula) const {
    return Pack<Result, Lanes>::of(
        [&](int lane) { return static_cast<Result>(formula(left[lane], right[lane])); });
  }

  Pack<Computed<T>, Lanes> left;
  Pack<Computed<T>, Lanes> right;
};

template <class T>
struct CheapFunctions {
  static constexpr int lanes = lanes_of<T>;
  using C = Computed<T>;

  RONDO_ANYWHERE static Pack<C, lanes> of(Function function, const Operands<T, lanes>& in) {
    // clang-format off
    switch (function) {
      case Function::add: return in.each([](C a, C b) { return sum(a, b); });
      case Function::subtract: return in.each([](C a, C b) { return difference(a, b); });
      case Function::multiply: return in.each([](C a, C b) { return product(a, b); });
      case Function::min: return in.each([](C a, C b) { return least(a, b); });
      case Function::max: return in.each([](C a, C b) { return greatest(a, b); });
      case Function::negate: return in.each([](C x, C) { return negated(x); });
      case Function::abs: return in.each([](C x, C) { return magnitude(x); });
      case Function::relu: return in.each([](C x, C) { return greatest(x, C{}); });
      default: return in.each([](C gradient, C x) { return x > C{} ? gradient : C{}; });
    }
    // clang-format on
  }

  RONDO_ANYWHERE static void apply(const Map& map, const MapPlace& place) {
    narrowed<T>(of(map.function, {map, place})).store(as<T>(map.out) + place.out, place.length);
  }
};

template <class T>
struct FloatFunctions {
  static constexpr int lanes = lanes_of<Computed<T>>;
  using C = Computed<T>;

  RONDO_ANYWHERE static C scaled(C a, C b) { return a == 0 || b == 0 ? 0 : a * b; }

  // With exp(-|x|) nothing overflows, and small results keep their accuracy.
  RONDO_ANYWHERE static C sigmoid(C x) {
    const C small = std::exp(-std::fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
  }

  RONDO_ANYWHERE static Pack<C, lanes> of(Function function, const Operands<T, lanes>& in) {
    // clang-format off
    switch (function) {
      case Function::divide: return in.each([](C a, C b) { return a / b; });
      case Function::mul_gradient: return in.each([](C a, C b) { return scaled(a, b); });
      case Function::div_gradient: return in.each([](C a, C b) { return a == 0 ? 0 : a / b; });
      case Function::exp: return in.each([](C x, C) { return std::exp(x); });
      case Function::log: return in.each([](C x, C) { return std::log(x); });
      case Function::sqrt: return in.each([](C x, C) { return std::sqrt(x); });
      case Function::sigmoid: return in.each([](C x, C) { return sigmoid(x); });
      case Function::tanh: return in.each([](C x, C) { return std::tanh(x); });
      case Function::erf: return in.each([](C x, C) { return std::erf(x); });
      // In f64, since a card's pow for f32 may miss even a whole result.
      default: return in.each([](double a, double b) { return std::pow(a, b); });
    }
    // clang-format on
  }

  RONDO_ANYWHERE static void apply(const Map& map, const MapPlace& place) {
    narrowed<T>(of(map.function, {map, place})).store(as<T>(map.out) + place.out, place.length);
  }
};

/// Division and powers of integers, which can fail, and cost more than their loads.
template <class T>
struct IntegerFunctions {
  static constexpr int lanes = 1;

  RONDO_ANYWHERE static void apply(const Map& map, const MapPlace& place) {
    const T left = as<T>(map.inputs[0])[place.in[0]];
    const T right = as<T>(map.inputs[1])[place.in[1]];
    T result = 0;
    if (map.function == Function::power) {
      if (scalar::power_divides_by_zero(left, right)) report(*map.error, place.out, right);
      result = scalar::power(left, right);
    } else if (right == 0) {
      report(*map.error, place.out, left);
    } else {
      result = scalar::quotient(left, right);
    }
    as<T>(map.out)[place.out] = result;
  }
};

template <class T>
struct Comparisons {
  static constexpr int lanes = lanes_of<T>;
  using C = Computed<T>;
  using Flag = std::uint8_t;

  RONDO_ANYWHERE static Pack<Flag, lanes> of(Function function, const Operands<T, lanes>& in) {
    // clang-format off
    switch (function) {
      case Function::equal: return in.template each<Flag>([](C a, C b) { return a == b; });
      case Function::less: return in.template each<Flag>([](C a, C b) { return a < b; });
      case Function::greater: return in.template each<Flag>([](C a, C b) { return a > b; });
      default: return in.template each<Flag>([](C x, C) { return x == C{}; });
    }
    // clang-format on
  }

  RONDO_ANYWHERE static void apply(const Map& map, const MapPlace& place) {
    of(map.function, {map, place}).store(as<Flag>(map.out) + place.out, place.length);
  }
};

template <class Bits>
struct Selection {
  static constexpr int lanes = lanes_of<Bits>;

  RONDO_ANYWHERE static void apply(const Map& map, const MapPlace& place) {
    const auto condition = operand<std::uint8_t, lanes>(map, place, 0);
    const auto if_true = operand<Bits, lanes>(map, place, 1);
    const auto if_false = operand<Bits, lanes>(map, place, 2);
    Pack<Bits, lanes>::of([&](int lane) {
      return condition[lane] != 0 ? if_true[lane] : if_false[lane];
    }).store(as<Bits>(map.out) + place.out, place.length);
  }
};

template <class Family>
struct MapBody {
  [[nodiscard]] constexpr std::int64_t units() const {
    return pack_count(map.count, Family::lanes);
  }

  RONDO_ANYWHERE void run(Thread thread) const {
    for_packs<Family::lanes>(thread, map.count, [&](std::int64_t first, int length) {
      const auto at = [&](std::size_t input) { return map.repeated[input] ? 0 : first; };
      Family::apply(map, {first, {at(0), at(1), at(2)}, length});
    });
  }

  Map map;
};

/// No pack crosses from one row, the walk's innermost axis, to the next.
template <class Family>
struct BroadcastMapBody {
  [[nodiscard]] constexpr std::int64_t units() const {
    const std::int64_t columns = work.walk.axes[0].extent;
    return work.map.count / columns * pack_count(columns, Family::lanes);
  }

  RONDO_ANYWHERE void run(Thread thread) const {
    const auto& along = work.walk.axes[0];
    const std::int64_t packs = pack_count(along.extent, Family::lanes);
    thread.for_share_of(units(), [&](std::int64_t unit) {
      const std::int64_t row = unit / packs;
      const std::int64_t column = (unit - row * packs) * Family::lanes;
      const auto starts = work.walk.offsets(row, 1);
      const auto at = [&](std::size_t input) {
        return starts[input] + column * along.strides[input];
      };
      Family::apply(work.map, {row * along.extent + column,
                               {at(0), at(1), at(2)},
                               pack_length(column, along.extent, Family::lanes)});
    });
  }

  BroadcastMap work;
};

/// Calls `visitor(std::type_identity<Family>{})` with the family that has the map's function.
template <class Visitor>
void visit_family(const Map& map, const Visitor& visitor) {
  if (map.function == Function::select) {
    return visit_width(size_of(map.dtype), [&]<class Bits>(std::type_identity<Bits>) {
      visitor(std::type_identity<Selection<Bits>>{});
    });
  }
  visit_dtype(map.dtype, [&]<class Element>(std::type_identity<Element>) {
    using T = Stored<Element>;
    using Dear = std::conditional_t<std::is_integral_v<T>, IntegerFunctions<T>, FloatFunctions<T>>;
    if (map.function < Function::divide) return visitor(std::type_identity<CheapFunctions<T>>{});
    if (map.function < Function::equal) return visitor(std::type_identity<Dear>{});
    visitor(std::type_identity<Comparisons<T>>{});
  });
}

template <class Card>
void dispatch(const Map& map, Card& card) {
  visit_family(
      map, [&]<class Family>(std::type_identity<Family>) { card.launch(MapBody<Family>{map}); });
}

template <class Card>
void dispatch(const BroadcastMap& work, Card& card) {
  visit_family(work.map, [&]<class Family>(std::type_identity<Family>) {
    card.launch(BroadcastMapBody<Family>{work});
  });
}

}  // namespace rondo::work
