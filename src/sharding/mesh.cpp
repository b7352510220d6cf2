// Meshes, and the shares that their members hold.
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/box.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "rondo/sharding.hpp"
#include "sharding/layout.hpp"

namespace rondo {
namespace {

void check_share(const Tensor& whole, const Share& share) {
  if (!whole) refuse("there is no tensor to take a share of");
  if (whole.card()) refuse("the tensor to take a share of is on a card; call to_host on it");
  if (!share.shape.is_known() || !lies_within(share.starts, share.shape, whole.shape())) {
    fail(Code::out_of_range, "a share of the shape {} from [{}] does not fit in {}",
         to_string(share.shape), fmt::join(share.starts, ","), to_string(whole.type()));
  }
}

}  // namespace

Mesh::Mesh(const Group& devices) : Mesh(devices, {{devices.name(), devices.size()}}) {}

Mesh::Mesh(Group devices, std::vector<MeshAxis> axes)
    : devices_(std::move(devices)), axes_(std::move(axes)) {
  if (axes_.empty()) refuse("a mesh needs at least one axis");
  std::vector<std::size_t> sizes;
  std::size_t members = 1;
  for (const MeshAxis& axis : axes_) {
    if (std::ranges::count(axes_, axis.name, &MeshAxis::name) > 1)
      refuse("the mesh has two axes named \"{}\"", axis.name);
    sizes.push_back(axis.size);
    if (__builtin_mul_overflow(members, axis.size, &members)) members = 0;
  }
  if (members != devices_.size()) {
    refuse("a mesh of {} does not fit group \"{}\", which has {}", fmt::join(sizes, " by "),
           devices_.name(), counted(devices_.size(), "device"));
  }
}

std::size_t Mesh::coordinate(std::size_t rank, std::size_t axis) const {
  if (rank >= devices_.size()) fail(Code::out_of_range, "the mesh has no rank {}", rank);
  if (axis >= axes_.size()) fail(Code::out_of_range, "the mesh has no axis {}", axis);
  for (const MeshAxis& inner : std::span(axes_).subspan(axis + 1)) rank /= inner.size;
  return rank % axes_[axis].size;
}

Share share_of(const Mesh& mesh, const Shape& whole, const Sharding& sharding, std::size_t rank) {
  if (!whole.is_known()) refuse("the shape {} is not known, so it has no shares", to_string(whole));
  return spmd::share_under(mesh, whole, spmd::layout_of(mesh, whole, sharding), rank);
}

Tensor take_share(const Tensor& whole, const Share& share) {
  check_share(whole, share);
  const Shape& shape = whole.shape();
  const std::int64_t count = share.shape.count();
  if (count == 0) return {whole.dtype(), share.shape};
  // The share is contiguous if it has one index of each axis before the last that it has only a
  // part of.
  std::int64_t run = 1;
  std::int64_t offset = 0;
  std::int64_t stride = 1;
  bool is_cut = false;
  for (std::size_t axis = shape.rank(); axis-- > 0; stride *= shape[axis]) {
    if (!is_cut) run *= share.shape[axis];
    is_cut = is_cut || share.shape[axis] != shape[axis];
    offset += share.starts[axis] * stride;
  }
  if (run == count) return whole.view(offset, share.shape);
  Tensor part(whole.dtype(), share.shape);
  copy_common(whole, {Integers(shape.rank()), shape}, part, {share.starts, share.shape});
  return part;
}

}  // namespace rondo
