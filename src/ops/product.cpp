#include "ops/product.hpp"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "core/fail.hpp"
#include "ops/openmp.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/product.cpp"
#include <hwy/foreach_target.h>
// It must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rondo::ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A block of the result stays in registers: four rows of two vectors. It is fed from a panel of
// `right` that is two vectors wide, packed so that it stays in the first-level cache.
constexpr std::int64_t block_rows = 4;
constexpr std::int64_t panel_depth = 128;
template <class T>
constexpr std::size_t max_lanes = 64 / sizeof(T);
template <class T>
using Tag = hn::CappedTag<T, max_lanes<T>>;

// Each element adds its terms in order and unfused, so every instruction set gives the same bits.
template <class T>
void accumulate_block(const std::array<const T*, block_rows>& left, std::int64_t left_stride,
                      const T* panel, std::int64_t depth, T* block) {
  const Tag<T> tag;
  const std::size_t lanes = hn::Lanes(tag);
  // Named one by one, because scalable vectors cannot be the elements of an array.
  auto low0 = hn::Load(tag, block), high0 = hn::Load(tag, block + lanes);
  auto low1 = hn::Load(tag, block + 2 * lanes), high1 = hn::Load(tag, block + 3 * lanes);
  auto low2 = hn::Load(tag, block + 4 * lanes), high2 = hn::Load(tag, block + 5 * lanes);
  auto low3 = hn::Load(tag, block + 6 * lanes), high3 = hn::Load(tag, block + 7 * lanes);
  for (std::int64_t step = 0; step < depth; ++step, panel += 2 * lanes) {
    const auto panel_low = hn::Load(tag, panel);
    const auto panel_high = hn::Load(tag, panel + lanes);
    const auto add_row = [&](const T* row, auto& low, auto& high) HWY_ATTR {
      const auto factor = hn::Set(tag, row[step * left_stride]);
      low = hn::Add(low, hn::Mul(factor, panel_low));
      high = hn::Add(high, hn::Mul(factor, panel_high));
    };
    add_row(left[0], low0, high0);
    add_row(left[1], low1, high1);
    add_row(left[2], low2, high2);
    add_row(left[3], low3, high3);
  }
  const auto store_row = [&](std::size_t row, const auto& low, const auto& high) HWY_ATTR {
    hn::Store(low, tag, block + 2 * row * lanes);
    hn::Store(high, tag, block + (2 * row + 1) * lanes);
  };
  store_row(0, low0, high0);
  store_row(1, low1, high1);
  store_row(2, low2, high2);
  store_row(3, low3, high3);
}

// Adds one panel to the result: the terms from `first` on, of the columns from `column` on.
template <class T>
void accumulate_panel(const Product& product, std::int64_t first, std::int64_t column) {
  const auto width = static_cast<std::int64_t>(2 * hn::Lanes(Tag<T>()));
  const std::int64_t columns = std::min(width, product.columns - column);
  const std::int64_t depth = std::min(panel_depth, product.depth - first);
  const Matrix& left = product.left;
  const Matrix& right = product.right;

  alignas(64) std::array<T, panel_depth * 2 * max_lanes<T>> panel;
  for (std::int64_t step = 0; step < depth; ++step) {
    const T* from = reinterpret_cast<const T*>(right.data) + (first + step) * right.row_stride +
                    column * right.column_stride;
    for (std::int64_t lane = 0; lane < width; ++lane) {
      panel[step * width + lane] = lane < columns ? from[lane * right.column_stride] : T{};
    }
  }

  alignas(64) std::array<T, block_rows * 2 * max_lanes<T>> block{};
  for (std::int64_t top = 0; top < product.rows; top += block_rows) {
    const std::int64_t rows = std::min(block_rows, product.rows - top);
    T* const out = reinterpret_cast<T*>(product.out) + top * product.out_row_stride + column;
    std::array<const T*, block_rows> left_rows;
    for (std::int64_t row = 0; row < block_rows; ++row) {
      // A short block repeats its last row, and drops what it gets for the repeats.
      const std::int64_t source = std::min(row, rows - 1);
      left_rows[row] = reinterpret_cast<const T*>(left.data) + (top + source) * left.row_stride +
                       first * left.column_stride;
      std::copy_n(out + source * product.out_row_stride, columns, &block[row * width]);
    }
    accumulate_block(left_rows, left.column_stride, panel.data(), depth, block.data());
    for (std::int64_t row = 0; row < rows; ++row) {
      std::copy_n(&block[row * width], columns, out + row * product.out_row_stride);
    }
  }
}

template <class T>
T factor_as(double factor) {
  using Signed = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
  return static_cast<T>(static_cast<Signed>(factor));
}

template <class T>
void scale_and_add(const Product& product) {
  const Matrix& addend = product.addend;
  if (product.alpha == 1 && addend.data == nullptr) return;
  const T alpha = factor_as<T>(product.alpha);
  const T beta = factor_as<T>(product.beta);
  const std::int64_t columns = product.columns;
  for (std::int64_t row = 0; row < product.rows; ++row) {
    T* const out = reinterpret_cast<T*>(product.out) + row * product.out_row_stride;
    if (addend.data == nullptr) {
      for (std::int64_t column = 0; column < columns; ++column) out[column] *= alpha;
      continue;
    }
    const T* const terms = reinterpret_cast<const T*>(addend.data) + row * addend.row_stride;
    if (addend.column_stride == 0) {
      const T term = beta * terms[0];
      for (std::int64_t column = 0; column < columns; ++column) {
        out[column] = alpha * out[column] + term;
      }
    } else {
      for (std::int64_t column = 0; column < columns; ++column) {
        out[column] = alpha * out[column] + beta * terms[column];
      }
    }
  }
}

template <class T>
void multiply_as(const Product& product) {
  for (std::int64_t row = 0; row < product.rows; ++row) {
    std::fill_n(reinterpret_cast<T*>(product.out) + row * product.out_row_stride, product.columns,
                T{});
  }
  if constexpr (!std::is_same_v<T, float>) {
    const auto width = static_cast<std::int64_t>(2 * hn::Lanes(Tag<T>()));
    for (std::int64_t first = 0; first < product.depth; first += panel_depth) {
      for (std::int64_t column = 0; column < product.columns; column += width) {
        accumulate_panel<T>(product, first, column);
      }
    }
  }
  scale_and_add<T>(product);
}

// Signed integers are multiplied as unsigned ones, which wrap to the same bits. An f32 product
// comes here only if it has no depth.
void multiply_blocked(const Product& product) {
  if (product.dtype == DType::f32) return multiply_as<float>(product);
  if (product.dtype == DType::f64) return multiply_as<double>(product);
  if (size_of(product.dtype) == sizeof(std::uint32_t)) return multiply_as<std::uint32_t>(product);
  multiply_as<std::uint64_t>(product);
}

void scale_and_add_f32(const Product& product) { scale_and_add<float>(product); }

}  // namespace
}  // namespace rondo::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::ops {
namespace {

HWY_EXPORT(multiply_blocked);
HWY_EXPORT(scale_and_add_f32);

// How BLAS names the layout of a matrix of that many columns.
struct BlasLayout {
  char transposed;
  std::int64_t leading;
};

BlasLayout blas_layout(const Matrix& matrix, std::int64_t columns) {
  if (matrix.column_stride == 1 && matrix.row_stride >= columns) return {'N', matrix.row_stride};
  return {'T', matrix.column_stride};
}

void multiply_f32(const Product& product) {
  const BlasLayout left = blas_layout(product.left, product.depth);
  const BlasLayout right = blas_layout(product.right, product.columns);
  // The pool supplies the threads. The count belongs to the calling thread, which may be a host's.
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl_status_t status =
      dnnl_sgemm(left.transposed, right.transposed, product.rows, product.columns, product.depth, 1,
                 reinterpret_cast<const float*>(product.left.data), left.leading,
                 reinterpret_cast<const float*>(product.right.data), right.leading, 0,
                 reinterpret_cast<float*>(product.out), product.out_row_stride);
  omp_set_num_threads(threads);
  if (status != dnnl_success) {
    fail(status == dnnl_out_of_memory ? Code::resource_exhausted : Code::internal,
         "oneDNN could not multiply [{},{}] by [{},{}]: {}", product.rows, product.depth,
         product.depth, product.columns, dnnl_status2str(status));
  }
}

}  // namespace

void multiply(const Product& product) {
  if (product.dtype == DType::f32 && product.depth > 0) {
    multiply_f32(product);
    HWY_DYNAMIC_DISPATCH(scale_and_add_f32)(product);
  } else {
    HWY_DYNAMIC_DISPATCH(multiply_blocked)(product);
  }
}

}  // namespace rondo::ops
#endif
