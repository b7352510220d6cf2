// What each reduction keeps of the elements that it has seen, and what it makes of that.
//
// A reducer has a `Summary`. `none` is that of no elements, `take` adds an element whose index is
// above the earlier ones, and `join` merges two. `padding` is an element that changes no result.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "gpu/work/arithmetic.hpp"
#include "gpu/work/cast.hpp"
#include "gpu/work/elements.hpp"
#include "gpu/work/work.hpp"

namespace rondo::work {

/// For floats of up to 32 bits. In f64 their sum cannot overflow, nor lose much at any length.
struct FloatSum {
  struct Summary {
    double total;
  };

  RONDO_ANYWHERE static Summary none() { return {-0.0}; }
  template <class T>
  RONDO_ANYWHERE static T padding() {
    return narrowed<T>(-0.0F);
  }
  template <class T>
  RONDO_ANYWHERE static void take(Summary& sum, T element, std::int64_t /*index*/) {
    sum.total += widened(element);
  }
  RONDO_ANYWHERE static Summary join(Summary left, Summary right) {
    return {left.total + right.total};
  }
  RONDO_ANYWHERE static void finish(Summary sum, const Fold& fold, std::int64_t place) {
    if (fold.statistic == Statistic::mean) sum.total /= static_cast<double>(fold.terms);
    store_converted(sum.total, fold.dtype, fold.out, place);
  }
};

/// A sum of f64 may overflow where its mean does not, so it is also kept at a scale where none can.
struct DoubleSum {
  static constexpr double shrinking = 0x1p-40;

  struct Summary {
    double plain;
    double shrunk;
  };

  RONDO_ANYWHERE static Summary none() { return {-0.0, -0.0}; }
  template <class T>
  RONDO_ANYWHERE static T padding() {
    return -0.0;
  }
  RONDO_ANYWHERE static void take(Summary& sum, double element, std::int64_t /*index*/) {
    sum = join(sum, {element, element * shrinking});
  }
  RONDO_ANYWHERE static Summary join(Summary left, Summary right) {
    return {left.plain + right.plain, left.shrunk + right.shrunk};
  }
  RONDO_ANYWHERE static void finish(Summary sum, const Fold& fold, std::int64_t place) {
    if (fold.statistic == Statistic::mean) {
      const auto terms = static_cast<double>(fold.terms);
      sum.plain = std::isfinite(sum.plain) ? sum.plain / terms : sum.shrunk / (terms * shrinking);
    }
    store_whole(as<double>(fold.out) + place, sum.plain);
  }
};

/// Exact in 128 bits. It takes integers as unsigned ones, so that one kernel serves a width.
struct IntegerSum {
  /// The halves are apart because a tensor is not aligned for the whole.
  struct Summary {
    std::uint64_t low;
    std::uint64_t high;
  };

  RONDO_ANYWHERE static Summary none() { return {0, 0}; }
  template <class T>
  RONDO_ANYWHERE static T padding() {
    return 0;
  }
  RONDO_ANYWHERE void take(Summary& sum, std::uint64_t bits, std::int64_t /*index*/) const {
    sum = join(sum, {(bits ^ sign) - sign, (bits & sign) != 0 ? ~std::uint64_t{0} : 0});
  }
  RONDO_ANYWHERE static Summary join(Summary left, Summary right) {
    const std::uint64_t low = left.low + right.low;
    return {low, left.high + right.high + (low < left.low ? 1 : 0)};
  }
  RONDO_ANYWHERE static void finish(Summary sum, const Fold& fold, std::int64_t place) {
    auto total = static_cast<__int128>(static_cast<unsigned __int128>(sum.high) << 64 | sum.low);
    if (fold.statistic == Statistic::mean) total /= fold.terms;
    store_converted(static_cast<std::uint64_t>(total), fold.dtype, fold.out, place);
  }

  /// The dtype's sign bit, or 0 if it has none.
  std::uint64_t sign;
};

/// Of a float or an unsigned integer.
template <class T>
RONDO_ANYWHERE Computed<T> lowest_value() {
  if constexpr (std::is_integral_v<T>) {
    return 0;
  } else {
    return -std::numeric_limits<Computed<T>>::infinity();
  }
}

/// The maximum of floats or unsigned integers, once some of their bits are flipped. A flip can make
/// signed integers order as unsigned ones, and can reverse the order to give a minimum.
template <class T>
struct Extreme {
  using Bits = std::conditional_t<sizeof(T) <= 2,
                                  std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
  struct Summary {
    Computed<T> value;
  };

  [[nodiscard]] RONDO_ANYWHERE T flipped(T element) const {
    return std::bit_cast<T>(static_cast<Bits>(std::bit_cast<Bits>(element) ^ flip));
  }

  RONDO_ANYWHERE static Summary none() { return {lowest_value<T>()}; }
  template <class>
  [[nodiscard]] RONDO_ANYWHERE T padding() const {
    return flipped(narrowed<T>(lowest_value<T>()));
  }
  RONDO_ANYWHERE void take(Summary& most, T element, std::int64_t /*index*/) const {
    most = join(most, {widened(flipped(element))});
  }
  RONDO_ANYWHERE static Summary join(Summary left, Summary right) {
    return {quick_greatest(left.value, right.value)};
  }
  RONDO_ANYWHERE void finish(Summary most, const Fold& fold, std::int64_t place) const {
    store_whole(as<T>(fold.out) + place, flipped(narrowed<T>(most.value)));
  }

  Bits flip;
};

/// The index of the greatest element. `Key` is a float, or u64 for integers of any width.
template <class Key>
struct Leader {
  struct Summary {
    Key key;
    std::int64_t index;
  };

  /// Whether `later`, which has the higher index, takes the lead. A NaN is the greatest.
  [[nodiscard]] RONDO_ANYWHERE bool overtakes(Key later, Key earlier) const {
    if constexpr (std::is_integral_v<Key>) {
      return wants_last ? later >= earlier : later > earlier;
    } else {
      const bool is_later_nan = std::isnan(later);
      const bool is_earlier_nan = std::isnan(earlier);
      const bool is_above = !(later <= earlier) && !is_earlier_nan;
      const bool is_not_below = later >= earlier || is_later_nan;
      return is_above || (wants_last && is_not_below);
    }
  }

  /// The empty summary can only win in a line of lowest values, whose first is at 0.
  RONDO_ANYWHERE static Summary none() { return {lowest_value<Key>(), 0}; }
  template <class T>
  [[nodiscard]] RONDO_ANYWHERE T padding() const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(sign);
    } else {
      return narrowed<T>(lowest_value<T>());
    }
  }
  template <class T>
  RONDO_ANYWHERE void take(Summary& leader, T element, std::int64_t index) const {
    Key key = widened(element);
    if constexpr (std::is_integral_v<T>) key ^= sign;
    const bool wins = overtakes(key, leader.key);
    leader = {wins ? key : leader.key, wins ? index : leader.index};
  }
  [[nodiscard]] RONDO_ANYWHERE Summary join(Summary left, Summary right) const {
    const bool wins =
        right.index > left.index ? overtakes(right.key, left.key) : !overtakes(left.key, right.key);
    return {wins ? right.key : left.key, wins ? right.index : left.index};
  }
  RONDO_ANYWHERE static void finish(Summary leader, const Fold& fold, std::int64_t place) {
    // In a line of lowest values, the last may be padding.
    const std::int64_t index = leader.index < fold.terms ? leader.index : fold.terms - 1;
    store_whole(as<std::int64_t>(fold.out) + place, index);
  }

  /// The sign bit of an integer dtype, or 0 if it has none.
  std::uint64_t sign;
  bool wants_last;
};

}  // namespace rondo::work
