// The body of a collective's step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gpu/work/arithmetic.hpp"
#include "gpu/work/elements.hpp"
#include "gpu/work/work.hpp"

namespace rondo::work {

template <class T>
struct CombineBody {
  using C = Computed<T>;
  static constexpr int lanes = lanes_of<C>;
  using Total = Pack<C, lanes>;

  [[nodiscard]] constexpr std::int64_t units() const { return pack_count(step.count, lanes); }

  [[nodiscard]] RONDO_ANYWHERE Total combined(const Total& left, const Total& right) const {
    if constexpr (std::is_integral_v<C>) {
      if (step.reduce == Reduce::bit_and)
        return Total::of([&](int lane) { return static_cast<C>(left[lane] & right[lane]); });
      if (step.reduce == Reduce::bit_or)
        return Total::of([&](int lane) { return static_cast<C>(left[lane] | right[lane]); });
      if (step.reduce == Reduce::bit_xor)
        return Total::of([&](int lane) { return static_cast<C>(left[lane] ^ right[lane]); });
    }
    switch (step.reduce) {
      case Reduce::prod:
        return Total::of([&](int lane) { return product(left[lane], right[lane]); });
      case Reduce::min:
        return Total::of([&](int lane) { return least(left[lane], right[lane]); });
      case Reduce::max:
        return Total::of([&](int lane) { return greatest(left[lane], right[lane]); });
      default:
        return Total::of([&](int lane) { return sum(left[lane], right[lane]); });
    }
  }

  // The subtree that has up to `Width` sources, from number `first` on.
  template <std::size_t Width, class Source>
  [[nodiscard]] RONDO_ANYWHERE Total pairwise(const Source& source, std::size_t first) const {
    if constexpr (Width == 1) {
      return source(first);
    } else {
      const Total left = pairwise<Width / 2>(source, first);
      if (first + Width / 2 >= step.source_count) return left;
      return combined(left, pairwise<Width / 2>(source, first + Width / 2));
    }
  }

  // A thread reads its elements of every source before it writes any, so a target may be a source.
  RONDO_ANYWHERE void run(Thread thread) const {
    for_packs<lanes>(thread, step.count, [&](std::int64_t first, int length) {
      const auto source = [&](std::size_t index) {
        return widened(Pack<T, lanes>::load(as<T>(step.sources[index]) + first, length));
      };
      // Integers give the same result in any order.
      const bool is_tree = std::is_floating_point_v<C> && step.is_pairwise;
      Total total = is_tree ? pairwise<Combine::most_ranks>(source, 0)
                    : Half<T> && step.reads_partial
                        ? Total::load(as<C>(step.sources[0]) + first, length)
                        : source(0);
      for (std::size_t index = 1; !is_tree && index < step.source_count; ++index) {
        total = combined(total, source(index));
      }
      if constexpr (std::is_floating_point_v<C>) {
        if (step.divisor != 0) {
          total = Total::of([&](int lane) { return total[lane] / static_cast<C>(step.divisor); });
        }
      }
      for (std::size_t index = 0; index < step.target_count; ++index) {
        if (Half<T> && step.writes_partial) {
          total.store(as<C>(step.targets[index]) + first, length);
        } else {
          narrowed<T>(total).store(as<T>(step.targets[index]) + first, length);
        }
      }
    });
  }

  Combine step;
};

template <class Card>
void dispatch(const Combine& step, Card& card) {
  visit_dtype(step.dtype,
              [&]<class T>(std::type_identity<T>) { card.launch(CombineBody<Stored<T>>{step}); });
}

}  // namespace rondo::work
