// The kernel of a matrix product. The depth is cut into panels, and the columns into strips. A
// block of the result, a few rows of one strip, stays in registers while a panel is added to it.
#include "ops/product.hpp"

#include <algorithm>
#include <array>
#include <type_traits>

#include "ops/scratch.hpp"

// Scalable vectors cannot be the elements of an array. Machines that have them use another target.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/product.cpp"
#include <hwy/foreach_target.h>
// These headers must follow foreach_target.h, which includes this file once for each instruction
// set.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "op/vector/partial.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::ops::HWY_NAMESPACE {
namespace {

template <class T>
constexpr bool is_f32 = std::is_same_v<T, float>;

// A block takes three quarters of the registers, of which AVX-512 and NEON have 32.
constexpr int block_rows = 6;
constexpr int strip_vectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
template <class T>
constexpr std::int64_t strip_width = strip_vectors * lanes<T>;
template <class T>
constexpr std::int64_t panel_depth = 1024 / sizeof(T);
template <class T>
constexpr std::int64_t cache_line = 64 / sizeof(T);
// Rows are packed and finished in bands of whole blocks and whole cache lines.
constexpr std::int64_t band_rows = 48;

template <class T>
struct View {
  T* data;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;

  [[nodiscard]] T* at(std::int64_t row, std::int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  [[nodiscard]] View from(std::int64_t row, std::int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  [[nodiscard]] View transposed() const { return {data, column_stride, row_stride}; }
};

template <class T>
View<const T> view_of(const Matrix& matrix) {
  return {reinterpret_cast<const T*>(matrix.data), matrix.row_stride, matrix.column_stride};
}

// A matrix whose rows are dense within each strip. By default the strips lie side by side.
template <class T>
struct Strips {
  T* data;
  std::int64_t row_stride;
  std::int64_t strip_stride = strip_width<T>;

  [[nodiscard]] T* at(std::int64_t row, std::size_t column) const {
    constexpr std::size_t width = strip_width<T>;
    return data + row * row_stride + column / width * strip_stride + column % width;
  }
};

// Copies at most a square of one vector a side, from dense columns to whole vectors of rows.
template <class T>
HWY_INLINE void transpose_square(View<const T> from, std::int64_t rows, std::int64_t columns, T* to,
                                 std::int64_t stride) {
  const Tag<T> tag;
  constexpr int side = lanes<T>;
  std::array<Vector<T>, side> lines;
#pragma GCC unroll 16
  for (int line = 0; line < side; ++line) {
    const T* const source = from.at(0, std::min<std::int64_t>(line, columns - 1));
    hwy::Prefetch(source + 4 * cache_line<T>);
    lines[line] = rows >= side ? hn::LoadU(tag, source) : load_first(rows, source);
  }
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int span = 1; span < side; span *= 2) {
    const auto old = lines;
    for (int pair = 0; pair < side / 2; ++pair) {
      lines[pair] = hn::ConcatEven(tag, old[2 * pair + 1], old[2 * pair]);
      lines[side / 2 + pair] = hn::ConcatOdd(tag, old[2 * pair + 1], old[2 * pair]);
    }
  }
#endif
#pragma GCC unroll 16
  for (int line = 0; line < side; ++line) {
    if (line < rows) hn::StoreU(lines[line], tag, to + line * stride);
  }
}

// `to` must have room for the last vector of each row to be whole.
template <class T>
HWY_NOINLINE void pack(View<const T> from, std::int64_t rows, std::int64_t columns, Strips<T> to) {
  constexpr std::int64_t side = lanes<T>;
  if (from.column_stride == 1) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; column += side) {
        hwy::Prefetch(from.at(row + 8, column));
        const auto part = load_first(std::min(side, columns - column), from.at(row, column));
        hn::StoreU(part, Tag<T>(), to.at(row, column));
      }
    }
    return;
  }
  for (std::int64_t column = 0; column < columns; column += side) {
    for (std::int64_t row = 0; row < rows; row += side) {
      transpose_square(from.from(row, column), rows - row, columns - column, to.at(row, column),
                       to.row_stride);
    }
  }
}

// What one panel gives to the rows of one block.
template <class T>
struct Terms {
  View<const T> left;
  Strips<const T> right;
  View<T> out;
  /// If `prefetches`, each strip brings one row of this into the cache, for a later block.
  View<const T> upcoming;
  std::int64_t depth;
  bool is_first;
  bool prefetches;
  /// Whether each strip brings in all the rows of `upcoming` instead.
  bool streams;
};

// Adds to the columns from `begin` to `end`, which fill whole blocks unless `IsRagged`. Then the
// last vector of a block may be cut short.
// f32 sums each panel apart, which loses less to rounding. f64 adds its terms in order and unfused,
// so every instruction set gives the same bits.
template <class T, int Rows, int Vectors, bool IsRagged = Vectors == 1>
HWY_NOINLINE void add_blocks(const Terms<T>& terms, std::int64_t begin, std::int64_t end) {
  const Tag<T> tag;
  for (std::int64_t column = begin; column < end; column += Vectors * lanes<T>) {
    const std::int64_t last = std::min(lanes<T>, end - column - (Vectors - 1) * lanes<T>);
    const auto is_whole = [](int vector) { return !IsRagged || vector + 1 < Vectors; };
    const auto load = [&](const T* row, int vector) HWY_ATTR {
      const T* const from = row + vector * lanes<T>;
      return is_whole(vector) ? hn::LoadU(tag, from) : load_first(last, from);
    };
    const View<T> out = terms.out.from(0, column);
    const bool is_first = terms.is_first;
    const bool prefetches = Rows == block_rows && Vectors == strip_vectors && terms.prefetches;
    std::array<Vector<T>, std::size_t{Rows} * Vectors> sums;
#pragma GCC unroll 24
    for (int sum = 0; sum < Rows * Vectors; ++sum) {
      sums[sum] =
          is_f32<T> || is_first ? hn::Zero(tag) : load(out.at(sum / Vectors, 0), sum % Vectors);
    }
    const int prefetched_rows = prefetches || terms.streams ? Rows : 0;
#pragma GCC unroll 1
    for (int row = 0; row < prefetched_rows; ++row) {
      for (int at = 0; at < Vectors * lanes<T>; at += cache_line<T>)
        hwy::Prefetch(out.at(row, 0) + at);
    }
    const View<const T> left = terms.left;
    const View<const T> right{terms.right.at(0, column), terms.right.row_stride};
    const View<const T> upcoming = terms.upcoming.from(column / strip_width<T> % block_rows, 0);
    const std::int64_t span = terms.streams ? cache_line<T> : terms.depth;
    for (std::int64_t step = 0; step < terms.depth;) {
      for (int row = 0; terms.streams && row < Rows; ++row)
        hwy::Prefetch(terms.upcoming.at(row, step));
      for (const std::int64_t stop = std::min(step + span, terms.depth); step < stop; ++step) {
        if (prefetches) hwy::Prefetch(upcoming.at(0, step));
        std::array<Vector<T>, Vectors> line;
        for (int at = 0; at < Vectors; ++at) line[at] = load(right.at(step, 0), at);
#pragma GCC unroll 24
        for (int sum = 0; sum < Rows * Vectors; ++sum) {
          const auto factor = hn::Set(tag, *left.at(sum / Vectors, step));
          if constexpr (is_f32<T>) {
            sums[sum] = hn::MulAdd(factor, line[sum % Vectors], sums[sum]);
          } else {
            sums[sum] = hn::Add(sums[sum], hn::Mul(factor, line[sum % Vectors]));
          }
        }
      }
    }
#pragma GCC unroll 24
    for (int sum = 0; sum < Rows * Vectors; ++sum) {
      T* const row = out.at(sum / Vectors, 0);
      if (is_f32<T> && !is_first) sums[sum] = hn::Add(load(row, sum % Vectors), sums[sum]);
      store_first<T>(is_whole(sum % Vectors) ? lanes<T> : last, sums[sum],
                     row + sum % Vectors * lanes<T>);
    }
  }
}

// Adds to as many of `rows` as the largest block that fits has: 6, 4, 2 or 1. Gives that number.
template <class T, int Rows = block_rows>
HWY_INLINE int add_rows(const Terms<T>& terms, std::int64_t rows, std::int64_t columns) {
  if (rows < Rows) {
    if constexpr (Rows > 1) return add_rows<T, std::max(Rows - 2, 1)>(terms, rows, columns);
  }
  const std::int64_t strips_end = columns - columns % strip_width<T>;
  const std::int64_t pairs_end = columns - columns % (2 * lanes<T>);
  if (strips_end > 0) add_blocks<T, Rows, strip_vectors>(terms, 0, strips_end);
  // Narrow blocks wait for their sums and their loads, so one wide block takes all that is left.
  if constexpr (is_f32<T> && Rows == block_rows && strip_vectors == 4 && has_masks) {
    const std::int64_t vectors = block_count(columns - strips_end, lanes<T>);
    if (vectors == 4) add_blocks<T, Rows, 4, true>(terms, strips_end, columns);
    if (vectors == 3) add_blocks<T, Rows, 3, true>(terms, strips_end, columns);
    if (vectors > 2) return Rows;
  }
  if (pairs_end > strips_end) add_blocks<T, Rows, 2>(terms, strips_end, pairs_end);
  if (columns > pairs_end) add_blocks<T, Rows, 1>(terms, pairs_end, columns);
  return Rows;
}

template <class T>
void multiply_matrices(const Product& product, Part rows, Part columns,
                       FunctionRef<void(Part)> finished) {
  constexpr std::int64_t width = strip_width<T>;
  const View<const T> left = view_of<T>(product.left).from(rows.begin, 0);
  const View<const T> right = view_of<T>(product.right);
  const View<T> out{reinterpret_cast<T*>(product.out), product.out_row_stride};
  const Strips<const T> packed{reinterpret_cast<const T*>(product.packed_right), width,
                               width * product.depth};

  // An operand is read in place, unless it is read often and its steps would evict one another.
  constexpr std::size_t cached_bytes = std::size_t{256} << 10;
  const std::int64_t most_depth = std::min(product.depth, panel_depth<T>);
  const auto is_spread = [&](std::int64_t stride) {
    return stride * most_depth * sizeof(T) > cached_bytes;
  };
  const bool packs_left = columns.count > width && is_spread(left.column_stride);
  const bool packs_right =
      packed.data == nullptr &&
      (right.column_stride != 1 || (rows.count > 4L * block_rows && is_spread(right.row_stride)));
  const bool prefetches = packs_left || rows.count * product.depth * sizeof(T) > cached_bytes;
  const Scratch<T> band_memory(packs_left ? band_rows * most_depth : 0);
  const Scratch<T, 16384> panel_memory(packs_right ? (columns.count + width) * most_depth : 0);
  T* const band = band_memory.data();
  T* const panel = panel_memory.data();

  for (std::int64_t step = 0; step == 0 || step < product.depth; step += panel_depth<T>) {
    const std::int64_t depth = std::min(panel_depth<T>, product.depth - step);
    Strips<const T> strips{panel, width, width * depth};
    if (packs_right) {
      pack(right.from(step, columns.begin), depth, columns.count, {panel, width, width * depth});
    } else if (packed.data != nullptr) {
      strips = {packed.at(step, columns.begin), width, packed.strip_stride};
    } else {
      strips = {right.at(step, columns.begin), right.row_stride};
    }
    for (std::int64_t top = 0; top < rows.count; top += band_rows) {
      const std::int64_t height = std::min(band_rows, rows.count - top);
      if (packs_left) pack(left.from(top, step).transposed(), depth, height, {band, band_rows});
      const auto factors = packs_left ? View<const T>{band, 1, band_rows} : left.from(top, step);
      for (std::int64_t row = 0; row < height;) {
        const bool is_last = row + block_rows >= height;
        const View<const T> next_band{left.at(top + band_rows, step), cache_line<T> / 2,
                                      left.column_stride};
        View<const T> upcoming = factors.from(row + block_rows, 0);
        if (packs_left && is_last) upcoming = next_band;
        if (product.streams_left && is_last && top + height == rows.count) {
          const bool ends = step + depth == product.depth;
          upcoming = ends ? left.from(rows.count, 0) : left.from(0, step + depth);
        }
        const Terms<T> terms{.left = factors.from(row, 0),
                             .right = strips,
                             .out = out.from(rows.begin + top + row, columns.begin),
                             .upcoming = upcoming,
                             .depth = depth,
                             .is_first = step == 0,
                             .prefetches = prefetches && !product.streams_left,
                             .streams = product.streams_left};
        row += add_rows(terms, height - row, columns.count);
      }
      if (step + depth == product.depth) finished({rows.begin + top, height});
    }
  }
}

// A vector gives a block nothing to reuse, so its product reads the matrix in the order in which
// that lies. Within a span of the depth, each lane sums the terms whose steps fall in it, and the
// lanes are then added in order. `dot` does so for dense columns, and `sum_rows` for dense rows.
constexpr std::int64_t span_depth = 64 * lanes<float>;

bool is_vector_product(DType dtype, std::int64_t depth, std::int64_t extent) {
  return dtype == DType::f32 && extent == 1 && depth >= 64;
}

float dot(const float* vector, const float* column, std::int64_t depth) {
  const Tag<float> tag;
  float total = 0;
  for (std::int64_t step = 0; step < depth;) {
    auto sums = hn::Zero(tag);
    for (const std::int64_t end = std::min(step + span_depth, depth); step < end;
         step += lanes<float>) {
      sums = hn::MulAdd(hn::LoadU(tag, vector + step), hn::LoadU(tag, column + step), sums);
    }
    std::array<float, lanes<float>> each;
    hn::StoreU(sums, tag, each.data());
    for (const float sum : each) total += sum;
  }
  return total;
}

void sum_rows(const float* vector, View<const float> matrix, std::int64_t depth,
              std::int64_t columns, View<float> sums, float* out) {
  const Tag<float> tag;
  constexpr std::int64_t width = lanes<float>;
  std::fill_n(out, columns, 0.0F);
  for (std::int64_t step = 0; step < depth;) {
    std::fill_n(sums.data, width * sums.row_stride, 0.0F);
    for (const std::int64_t end = std::min(step + span_depth, depth); step < end; ++step) {
      const auto factor = hn::Set(tag, vector[step]);
      const float* const row = matrix.at(step, 0);
      float* const lane = sums.at(step % width, 0);
      const auto add = [&](std::int64_t at, Vector<float> factors) HWY_ATTR {
        hwy::Prefetch(row + at + 8 * matrix.row_stride);
        hn::Store(hn::MulAdd(factor, factors, hn::Load(tag, lane + at)), tag, lane + at);
      };
      std::int64_t at = 0;
#pragma GCC unroll 4
      for (; at + width <= columns; at += width) add(at, hn::LoadU(tag, row + at));
      if (at < columns) add(at, load_first(columns - at, row + at));
    }
    for (std::int64_t lane = 0; lane < width; ++lane) {
      for (std::int64_t at = 0; at < columns; ++at) out[at] += *sums.at(lane, at);
    }
  }
}

// A matrix by a column is computed as that column, transposed, by the transposed matrix.
void multiply_vector(const Product& product, const ProductTile& tile) {
  const bool is_column = product.columns == 1;
  const auto* const packed = reinterpret_cast<const float*>(product.packed_right);
  const View<const float> left = view_of<float>(product.left).transposed();
  const auto right =
      packed != nullptr ? View<const float>{packed, 1} : view_of<float>(product.right);
  const float* const vector = is_column ? right.data : left.data;
  const auto [begin, count] = is_column ? tile.rows : tile.columns;
  const bool has_strips = packed != nullptr && !is_column;
  const std::int64_t most = has_strips ? strip_width<float> : 512;
  const std::int64_t whole = product.depth - product.depth % lanes<float>;
  const std::int64_t room = block_count(std::min(most, count), lanes<float>) * lanes<float>;
  const Scratch<float, 16384> scratch(lanes<float> * room);
  const View<float> sums{scratch.data(), room};
  for (std::int64_t first = begin; first < begin + count; first += most) {
    const std::int64_t columns = std::min(most, begin + count - first);
    const auto matrix = has_strips ? View<const float>{packed + first * product.depth, most}
                                   : (is_column ? left : right).from(0, first);
    float* const out = reinterpret_cast<float*>(product.out) + first;
    if (matrix.row_stride == 1) {
      for (std::int64_t at = 0; at < columns; ++at) out[at] = dot(vector, matrix.at(0, at), whole);
    } else {
      sum_rows(vector, matrix, whole, columns, sums, out);
    }
    for (std::int64_t step = whole; step < product.depth; ++step) {
      for (std::int64_t at = 0; at < columns; ++at) out[at] += vector[step] * *matrix.at(step, at);
    }
  }
}

template <class T>
T factor_as(double factor) {
  using Signed = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
  return static_cast<T>(static_cast<Signed>(factor));
}

template <class T>
void scale_and_add(const Product& product, Part rows, Part columns) {
  const View<const T> addend = view_of<T>(product.addend);
  if (product.alpha == 1 && addend.data == nullptr) return;
  const T alpha = factor_as<T>(product.alpha);
  const T beta = factor_as<T>(product.beta);
  for (std::int64_t row = rows.begin; row < rows.begin + rows.count; ++row) {
    T* const out = reinterpret_cast<T*>(product.out) + row * product.out_row_stride + columns.begin;
    if (addend.data == nullptr) {
      for (std::int64_t column = 0; column < columns.count; ++column) out[column] *= alpha;
      continue;
    }
    const T* const terms = addend.at(row, columns.begin);
    for (std::int64_t column = 0; column < columns.count; ++column) {
      out[column] = alpha * out[column] + beta * terms[addend.column_stride == 0 ? 0 : column];
    }
  }
}

// Signed integers are multiplied as unsigned ones, which wrap to the same bits.
template <class Body>
void with_element_type(DType dtype, const Body& body) {
  if (dtype == DType::f32) return body(float{});
  if (dtype == DType::f64) return body(double{});
  if (size_of(dtype) == sizeof(std::uint32_t)) return body(std::uint32_t{});
  body(std::uint64_t{});
}

void multiply_on_target(const Product& product, const ProductTile& tile,
                        FunctionRef<void(Part)> finished) {
  with_element_type(product.dtype, [&]<class T>(T) {
    const auto finish = [&](Part rows) {
      scale_and_add<T>(product, rows, tile.columns);
      finished(rows);
    };
    if (!is_vector_product(product.dtype, product.depth, std::min(product.rows, product.columns))) {
      return multiply_matrices<T>(product, tile.rows, tile.columns, finish);
    }
    multiply_vector(product, tile);
    finish(tile.rows);
  });
}

// Strip follows strip, each with the whole depth. The vector of a vector product is only copied.
Tensor pack_on_target(KernelContext& context, DType dtype, const Matrix& matrix, std::int64_t depth,
                      std::int64_t columns) {
  Tensor packed;
  with_element_type(dtype, [&]<class T>(T) {
    constexpr std::int64_t width = strip_width<T>;
    const View<const T> right = view_of<T>(matrix);
    const bool is_vector = is_vector_product(dtype, depth, columns);
    packed =
        context.allocate(dtype, {is_vector ? depth : block_count(columns, width) * width * depth});
    T* const data = reinterpret_cast<T*>(packed.mutable_data());
    if (is_vector) {
      std::copy_n(right.data, depth, data);
    } else {
      pack(right, depth, columns, {data, width, width * depth});
    }
  });
  return packed;
}

}  // namespace
}  // namespace rondo::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::ops {

HWY_EXPORT(multiply_on_target);
HWY_EXPORT(pack_on_target);

Tensor pack_right(KernelContext& context, DType dtype, const Matrix& right, std::int64_t depth,
                  std::int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(pack_on_target)(context, dtype, right, depth, columns);
}

void multiply_tile(const Product& product, const ProductTile& tile,
                   FunctionRef<void(Part)> finished) {
  HWY_DYNAMIC_DISPATCH(multiply_on_target)(product, tile, finished);
}

}  // namespace rondo::ops
#endif
