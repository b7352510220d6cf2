#include "core/box.hpp"

#include <cstring>

#include "core/split.hpp"

namespace rondo {
namespace {

// Where the n-th element of `part` lies in the tensor of `box`.
std::int64_t offset_in_box(const Box& box, const Box& part, std::int64_t element) {
  std::int64_t offset = 0;
  std::int64_t stride = 1;
  for (std::size_t axis = box.shape.rank(); axis-- > 0;) {
    offset += (part.starts[axis] - box.starts[axis] + element % part.shape[axis]) * stride;
    element /= part.shape[axis];
    stride *= box.shape[axis];
  }
  return offset;
}

}  // namespace

bool lies_within(std::span<const std::int64_t> starts, const Shape& box,
                 const Shape& whole) noexcept {
  if (starts.size() != whole.rank() || box.rank() != whole.rank()) return false;
  for (std::size_t axis = 0; axis < starts.size(); ++axis) {
    if (starts[axis] < 0 || starts[axis] > whole[axis] - box[axis]) return false;
  }
  return true;
}

Box intersection(const Box& one, const Box& other) {
  Box common = one;
  for (std::size_t axis = 0; axis < one.shape.rank(); ++axis) {
    const Part part = intersection(Part{one.starts[axis], one.shape[axis]},
                                   Part{other.starts[axis], other.shape[axis]});
    common.starts[axis] = part.begin;
    common.shape[axis] = part.count;
  }
  return common;
}

void copy_common(const Tensor& from, const Box& from_box, Tensor& to, const Box& to_box) {
  const Box common = intersection(from_box, to_box);
  // The elements that lie side by side in both.
  std::int64_t run = 1;
  for (std::size_t axis = common.shape.rank(); axis-- > 0;) {
    run *= common.shape[axis];
    if (common.shape[axis] != from_box.shape[axis] || common.shape[axis] != to_box.shape[axis])
      break;
  }
  const auto width = static_cast<std::int64_t>(size_of(from.dtype()));
  const std::int64_t count = common.shape.count();
  for (std::int64_t element = 0; element < count; element += run) {
    std::memcpy(to.mutable_data() + offset_in_box(to_box, common, element) * width,
                from.data() + offset_in_box(from_box, common, element) * width,
                static_cast<std::size_t>(run * width));
  }
}

}  // namespace rondo
