#include "rondo/view.hpp"

namespace rondo {
namespace {

// The stride of an axis with one place is never used, and libraries set it as they like.
bool are_row_major(std::span<const std::int64_t> strides, const Shape& shape) noexcept {
  if (strides.size() != shape.rank()) return false;
  if (shape.count() == 0) return true;
  std::int64_t dense = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != dense) return false;
    if (__builtin_mul_overflow(dense, shape[axis], &dense)) return false;
  }
  return true;
}

}  // namespace

ConstView::ConstView(const void* data, DType dtype, const Shape& shape,
                     std::span<const std::int64_t> strides) noexcept
    : data_(data),
      type_{dtype, shape},
      is_contiguous_(strides.empty() || are_row_major(strides, shape)) {}

}  // namespace rondo
