// One matrix product, or one tile of it, on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rondo/dtype.hpp"

namespace rondo::ops {

/// Element (row, column) is `row * row_stride + column * column_stride` elements from `data`.
struct Matrix {
  const std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
};

/// out = alpha * left * right + beta * addend, where `left` is rows by depth and `right` is depth
/// by columns.
struct Product {
  /// f32, f64, or an integer of 32 or 64 bits, for which alpha and beta are whole numbers.
  DType dtype = DType::f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  /// Each is dense along its rows or along its columns.
  Matrix left;
  Matrix right;
  /// Absent if its `data` is null. Its column stride is 0 or 1.
  Matrix addend;
  double alpha = 1;
  double beta = 1;
  /// Row-major, and written without being read.
  std::byte* out = nullptr;
  std::int64_t out_row_stride = 0;
};

/// `product` must have at least one row and one column.
void multiply(const Product& product);

}  // namespace rondo::ops
