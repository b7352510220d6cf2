#include "ops/image/loops.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

// Scalable vectors cannot be the elements of an array. Machines that have them use another target.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/image/loops.cpp"
#include <hwy/foreach_target.h>
// They must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "op/vector/partial.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::ops::HWY_NAMESPACE {
namespace {

// The first `count` lanes, from every `Step`th element.
template <int Step, class T>
HWY_INLINE Vector<T> load_spaced(std::int64_t count, const T* from) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (Step == 2) {
    const std::int64_t span = 2 * count - 1;
    const Vector<T> low = load_first(span, from);
    const Vector<T> high = span > lanes<T> ? load_first(span - lanes<T>, from + lanes<T>) : low;
    return hn::ConcatEven(Tag<T>(), high, low);
  }
#endif
  return load_first(count, from);
}

// The copy may write up to a vector past the run, where later runs then write over that.
template <int Step, class T>
HWY_INLINE void copy_by_vectors(const Unfolding::Run& run, const T* from, std::int64_t ahead,
                                Vector<T> padding, T* to) {
  const Tag<T> tag;
  T* const end = to + run.length;
  std::int64_t count = run.count;
  for (; count > lanes<T>; count -= lanes<T>, from += Step * lanes<T>, to += lanes<T>) {
    hwy::Prefetch(from + ahead);
    hn::StoreU(load_spaced<Step>(lanes<T>, from), tag, to);
  }
  if (count > 0) {
    hwy::Prefetch(from + ahead);
    const Vector<T> last = load_spaced<Step>(count, from);
    hn::StoreU(hn::IfThenElse(hn::FirstN(tag, count), last, padding), tag, to);
    to += lanes<T>;
  }
#pragma GCC unroll 1
  for (; to < end; to += lanes<T>) hn::StoreU(padding, tag, to);
}

// A `Step` of 0 stands for any.
template <int Step, class T>
HWY_NOINLINE void unfold_planes(const Unfolding& unfolding, const T* planes, std::int64_t count,
                                T padding, T* rows) {
  const std::span runs(unfolding.runs);
  const std::int64_t ahead = 2 * unfolding.plane_stride;
  const Vector<T> paddings = hn::Set(Tag<T>(), padding);
  for (; count > 0; --count, planes += unfolding.plane_stride, rows += unfolding.size()) {
    const std::int64_t room = Step == 0 ? -1 : count * unfolding.size() - lanes<T>;
    auto run = runs.begin();
    for (; run != runs.end() && run->to + run->length <= room; ++run)
      copy_by_vectors<Step>(*run, planes + run->from, ahead, paddings, rows + run->to);
    for (; run != runs.end(); ++run) {
      const T* const from = planes + run->from;
      T* const to = rows + run->to;
      const std::int64_t step = Step == 0 ? unfolding.step : Step;
      for (std::int64_t at = 0; at < run->count; ++at) to[at] = from[at * step];
      std::fill(to + run->count, to + run->length, padding);
    }
  }
}

template <class T>
void unfold(const Unfolding& unfolding, const T* planes, std::int64_t count, T padding, T* rows) {
  if (unfolding.step == 1) return unfold_planes<1>(unfolding, planes, count, padding, rows);
  if (unfolding.step == 2) return unfold_planes<2>(unfolding, planes, count, padding, rows);
  unfold_planes<0>(unfolding, planes, count, padding, rows);
}

template <class T>
void overlap_add(const Unfolding& unfolding, const T* rows, std::int64_t count, T* planes) {
  const std::int64_t step = unfolding.step;
  for (; count > 0; --count, planes += unfolding.plane_stride, rows += unfolding.size()) {
    for (const Unfolding::Run run : unfolding.runs) {
      const T* const terms = rows + run.to;
      T* const sums = planes + run.from;
      if (step != 1) {
        for (std::int64_t at = 0; at < run.count; ++at) sums[at * step] += terms[at];
        continue;
      }
      for (std::int64_t at = 0; at < run.count; at += lanes<T>) {
        const std::int64_t length = std::min(run.count - at, lanes<T>);
        const Vector<T> old = load_first(length, sums + at);
        store_first(length, hn::Add(old, load_first(length, terms + at)), sums + at);
      }
    }
  }
}

template <class T>
void average(const Unfolding& unfolding, const T* rows, const T* divisors, T* out) {
  for (std::int64_t at = 0; at < unfolding.places.count; at += lanes<T>) {
    const std::int64_t count = std::min(unfolding.places.count - at, lanes<T>);
    Vector<T> sum = hn::Zero(Tag<T>());
    for (std::int64_t tap = 0; tap < unfolding.taps; ++tap)
      sum = hn::Add(sum, load_first(count, rows + tap * unfolding.row_stride + at));
    store_first(count, hn::Div(sum, load_first(count, divisors + at)), out + at);
  }
}

// The earlier of equals wins, and a NaN is the greatest.
template <class V>
HWY_INLINE auto beats(V later, V best) {
  return hn::AndNot(hn::Le(later, best), hn::Eq(best, best));
}

template <class T>
void maximum(const Unfolding& unfolding, const T* rows, T* out, T* taps) {
  const Tag<T> tag;
  for (std::int64_t at = 0; at < unfolding.places.count; at += lanes<T>) {
    const std::int64_t count = std::min(unfolding.places.count - at, lanes<T>);
    Vector<T> best = hn::Set(tag, -std::numeric_limits<T>::infinity());
    Vector<T> winner = hn::Set(tag, T{-1});
    for (std::int64_t tap = 0; tap < unfolding.taps; ++tap) {
      const Vector<T> value = load_first(count, rows + tap * unfolding.row_stride + at);
      const auto wins = beats(value, best);
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(wins, hn::Set(tag, static_cast<T>(tap)), winner);
    }
    store_first(count, best, out + at);
    store_first(count, winner, taps + at);
  }
}

// The left and the right elements of as many pairs as a vector has lanes, of which no more than
// `readable` elements are read.
template <class T>
HWY_INLINE std::array<Vector<T>, 2> load_pairs(std::int64_t readable, const T* from) {
  const Tag<T> tag;
  if (readable < 2 * lanes<T>)
    return {load_spaced<2>(readable / 2, from), load_spaced<2>(readable / 2, from + 1)};
  std::array<Vector<T>, 2> pairs;
  hn::LoadInterleaved2(tag, from, pairs[0], pairs[1]);
  return pairs;
}

// The inverse of `load_pairs`.
template <class T>
HWY_INLINE void store_pairs(std::int64_t writable, Vector<T> left, Vector<T> right, T* to) {
  if (writable >= 2 * lanes<T>) return hn::StoreInterleaved2(left, right, Tag<T>(), to);
  std::array<T, 2 * lanes<T>> copy;
  hn::StoreInterleaved2(left, right, Tag<T>(), copy.data());
  std::copy_n(copy.begin(), writable, to);
}

// Masked stores are slow on some processors. So the vectors of a row run on into the next row,
// which then writes over that, and only those at the very end are cut short.
template <class T>
void square_maxima(const work::Window& window, const T* planes, std::int64_t count, T* out) {
  const work::WindowAxis down = window.axes[1];
  const work::WindowAxis across = window.axes[2];
  const T* const planes_end = planes + count * window.elements();
  const T* const out_end = out + count * window.places();
  for (; planes != planes_end; planes += down.extent * across.extent) {
    for (std::int64_t row = 0; row < down.places; ++row, out += across.places) {
      for (std::int64_t at = 0; at < across.places; at += lanes<T>) {
        const T* const upper = planes + 2 * (row * across.extent + at);
        const std::int64_t readable = planes_end - upper - across.extent;
        const auto [first, second] = load_pairs(readable, upper);
        const auto [third, fourth] = load_pairs(readable, upper + across.extent);
        const Vector<T> top = hn::IfThenElse(beats(second, first), second, first);
        const Vector<T> bottom = hn::IfThenElse(beats(fourth, third), fourth, third);
        store_first(out_end - out - at, hn::IfThenElse(beats(bottom, top), bottom, top), out + at);
      }
    }
  }
}

// A row's last vector writes zeros past its end. The vectors are made from right to left, so those
// zeros fall where nothing has been written yet.
template <class T>
void spread_squares(const work::Window& window, const T* planes, const T* terms, std::int64_t count,
                    T* out) {
  const work::WindowAxis down = window.axes[1];
  const work::WindowAxis across = window.axes[2];
  const std::int64_t width = across.extent;
  const std::int64_t elements = window.elements();
  const std::int64_t end = count * elements;
  const std::int64_t last = (across.places - 1) / lanes<T> * lanes<T>;
  const Vector<T> zero = hn::Zero(Tag<T>());
  for (std::int64_t plane = 0; plane < end; plane += elements) {
    for (std::int64_t row = 0; row < down.places; ++row, terms += across.places) {
      const std::int64_t start = plane + 2 * row * width;
      for (std::int64_t at = last; at >= 0; at -= lanes<T>) {
        const std::int64_t upper = start + 2 * at;
        const std::int64_t room = end - upper - width;
        const auto [first, second] = load_pairs(room, planes + upper);
        const auto [third, fourth] = load_pairs(room, planes + upper + width);
        const auto is_second = beats(second, first);
        const auto is_fourth = beats(fourth, third);
        const auto is_lower = beats(hn::IfThenElse(is_fourth, fourth, third),
                                    hn::IfThenElse(is_second, second, first));
        // Other windows add their terms to zeros, which turns -0 into 0.
        const Vector<T> term = hn::Add(zero, load_first(across.places - at, terms + at));
        const Vector<T> top = hn::IfThenZeroElse(is_lower, term);
        const Vector<T> bottom = hn::IfThenElseZero(is_lower, term);
        store_pairs<T>(room, hn::IfThenZeroElse(is_second, top), hn::IfThenElseZero(is_second, top),
                       out + upper);
        store_pairs<T>(room, hn::IfThenZeroElse(is_fourth, bottom),
                       hn::IfThenElseZero(is_fourth, bottom), out + upper + width);
      }
      if (width % 2 != 0) out[start + width - 1] = out[start + 2 * width - 1] = 0;
    }
    std::fill(out + plane + 2 * down.places * width, out + plane + elements, 0);
  }
}

template <class T, int Count = ImageLoops<T>::most_dots>
void dots(const T* filter, const T* columns, std::int64_t count, std::int64_t depth, T* out) {
  if constexpr (Count > 1) {
    if (count < Count) return dots<T, Count - 1>(filter, columns, count, depth, out);
  }
  const Tag<T> tag;
  // Each column has several sums, so that no addition waits for the one before.
  constexpr int ways = Count == 1 ? 4 : 2;
  std::array<Vector<T>, std::size_t{ways} * Count> sums;
  for (Vector<T>& sum : sums) sum = hn::Zero(tag);
  std::int64_t step = 0;
  for (; step + ways * lanes<T> <= depth; step += ways * lanes<T>) {
#pragma GCC unroll 8
    for (int sum = 0; sum < ways * Count; ++sum) {
      const std::int64_t at = step + sum / Count * lanes<T>;
      const Vector<T> terms = hn::LoadU(tag, columns + sum % Count * depth + at);
      sums[sum] = hn::MulAdd(hn::LoadU(tag, filter + at), terms, sums[sum]);
    }
  }
#pragma GCC unroll 4
  for (int column = 0; column < Count; ++column) {
    for (int way = 1; way < ways; ++way)
      sums[column] = hn::Add(sums[column], sums[way * Count + column]);
    T total = hn::GetLane(hn::SumOfLanes(tag, sums[column]));
    for (std::int64_t at = step; at < depth; ++at)
      total += filter[at] * columns[column * depth + at];
    out[column] = total;
  }
}

template <class T>
ImageLoops<T> image_loops() {
  return {unfold<T>,        overlap_add<T>,    average<T>, maximum<T>,
          square_maxima<T>, spread_squares<T>, dots<T>};
}
ImageLoops<float> f32_image_loops() { return image_loops<float>(); }
ImageLoops<double> f64_image_loops() { return image_loops<double>(); }

using Four = std::array<Vector<float>, 4>;
using Two = std::array<Vector<float>, 2>;

HWY_INLINE Four load_four(const float* from, std::int64_t stride) {
  const Tag<float> tag;
  return {hn::LoadU(tag, from), hn::LoadU(tag, from + stride), hn::LoadU(tag, from + 2 * stride),
          hn::LoadU(tag, from + 3 * stride)};
}

// Each transform of a tile is one of these along its rows, and then along its columns.
HWY_INLINE Four input_step(const Four& in) {
  return {hn::Sub(in[0], in[2]), hn::Add(in[1], in[2]), hn::Sub(in[2], in[1]),
          hn::Sub(in[1], in[3])};
}
HWY_INLINE Two output_step(const Four& in) {
  return {hn::Add(hn::Add(in[0], in[1]), in[2]), hn::Sub(hn::Sub(in[1], in[2]), in[3])};
}

void transform_input(const float* rows, std::int64_t row_stride, std::int64_t across,
                     std::int64_t count, float* out, std::int64_t stride) {
  for (std::int64_t at = 0; at < count; at += lanes<float>) {
    std::array<Four, 4> half;
#pragma GCC unroll 4
    for (std::int64_t y = 0; y < 4; ++y)
      half[y] =
          input_step(load_four(rows + y % 2 * 4 * row_stride + y / 2 * across + at, row_stride));
#pragma GCC unroll 4
    for (std::int64_t x = 0; x < 4; ++x) {
      const Four column = input_step({half[0][x], half[1][x], half[2][x], half[3][x]});
#pragma GCC unroll 4
      for (std::int64_t y = 0; y < 4; ++y)
        hn::StoreU(column[y], Tag<float>(), out + (4 * y + x) * stride + at);
    }
  }
}

void transform_output(const float* rows, std::int64_t stride, std::int64_t count, float bias,
                      float* out) {
  const Tag<float> tag;
  const Vector<float> addend = hn::Set(tag, bias);
  for (std::int64_t at = 0; at < count; at += lanes<float>) {
    std::array<Two, 4> half;
#pragma GCC unroll 4
    for (std::int64_t y = 0; y < 4; ++y)
      half[y] = output_step(load_four(rows + 4 * y * stride + at, stride));
    const Two left = output_step({half[0][0], half[1][0], half[2][0], half[3][0]});
    const Two right = output_step({half[0][1], half[1][1], half[2][1], half[3][1]});
#pragma GCC unroll 2
    for (std::int64_t y = 0; y < 2; ++y) {
      hn::StoreInterleaved2(hn::Add(left[y], addend), hn::Add(right[y], addend), tag,
                            out + 2 * (y * count + at));
    }
  }
}

WinogradLoops winograd_loops() { return {transform_input, transform_output}; }

}  // namespace
}  // namespace rondo::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::ops {

HWY_EXPORT(f32_image_loops);
HWY_EXPORT(f64_image_loops);
HWY_EXPORT(winograd_loops);

template <>
ImageLoops<float> ImageLoops<float>::best() {
  return HWY_DYNAMIC_DISPATCH(f32_image_loops)();
}

template <>
ImageLoops<double> ImageLoops<double>::best() {
  return HWY_DYNAMIC_DISPATCH(f64_image_loops)();
}

WinogradLoops WinogradLoops::best() { return HWY_DYNAMIC_DISPATCH(winograd_loops)(); }

}  // namespace rondo::ops
#endif
