// How a convolution on a CPU is cut up. A tile is some places of one group of one picture. Its
// channels are prepared as the right operand of a product, which stays in the cache while the
// filters pass over it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/split.hpp"
#include "ops/image/convolution.hpp"
#include "ops/image/loops.hpp"
#include "ops/product.hpp"

namespace rondo::ops {

struct ConvolutionTile {
  /// The group's index, among the groups of all the pictures.
  std::int64_t group = 0;
  /// Which of a picture's parts.
  std::size_t part = 0;
};

struct TilePlan {
  DType dtype = DType::f32;
  std::size_t parts = 1;
  /// The elements of the largest operand.
  std::int64_t operand_size = 0;
  /// The multiplications for one filter and the largest tile.
  std::int64_t terms = 0;
};

using PrepareTile = FunctionRef<void(ConvolutionTile, std::byte* operand)>;
using MultiplyTile = FunctionRef<void(ConvolutionTile, Part filters, const std::byte* operand)>;

void for_each_tile(KernelContext& context, const Convolution& convolution, const TilePlan& plan,
                   PrepareTile prepare, MultiplyTile multiply);

/// Maps of 7 by 7 or 14 by 14 would leave most of a product's last vector empty. Gives how many of
/// its last columns are better taken as dot products.
inline std::int64_t odd_columns(std::int64_t columns, std::int64_t depth) {
  const std::int64_t odd = columns % Unfolding::row_unit;
  return depth >= 128 && odd < columns && odd <= ImageLoops<float>::most_dots ? odd : 0;
}

template <class T>
Matrix matrix_at(const T* data, std::int64_t row_stride, std::int64_t column_stride = 1) {
  return {reinterpret_cast<const std::byte*>(data), row_stride, column_stride};
}

/// Computes all of a product on the calling thread.
inline void multiply_here(const Product& product, FunctionRef<void(Part rows)> finished) {
  multiply_tile(product, {{0, product.rows}, {0, product.columns}}, finished);
}
inline void multiply_here(const Product& product) {
  multiply_here(product, [](Part) {});
}

}  // namespace rondo::ops
