#include "sharding/variables.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/holder.hpp"

namespace rondo::spmd {
namespace {

Tensor loaded(const ShareLoader& load, const Share& share, DType dtype) {
  Tensor value = load(share);
  const TensorType wanted{dtype, share.shape};
  if (!value) refuse("its loader gives no tensor for a share that is {}", to_string(wanted));
  if (value.type() != wanted) {
    refuse("its loader gives {} for a share that is {}", to_string(value.type()),
           to_string(wanted));
  }
  return for_state(std::move(value));
}

Tensors first_values(const VariableOptions& whole, const std::vector<Share>& shares,
                     const ShareLoader& load, const std::vector<bool>& is_local) {
  // The copies of other processes are never made here, and a scalar stands for them at no cost.
  Tensor absent(whole.dtype, {});
  std::fill_n(absent.mutable_data(), absent.bytes(), std::byte{});
  Tensors values(shares.size(), absent);
  std::vector<std::size_t> done;
  for (std::size_t rank = 0; rank < shares.size(); ++rank) {
    if (!is_local.empty() && !is_local[rank]) continue;
    const auto twin = std::ranges::find_if(
        done, [&](std::size_t earlier) { return shares[earlier] == shares[rank]; });
    values[rank] = twin != done.end() ? values[*twin] : loaded(load, shares[rank], whole.dtype);
    done.push_back(rank);
  }
  return values;
}

}  // namespace

MeshVariable split_variable(const Mesh& mesh, const Variable& whole, const Sharding& sharding,
                            const ShareLoader& load, const std::vector<bool>& is_local) {
  const VariableOptions& given = whole.options();
  if (given.placement.size() > 1)
    refuse("it is on {}, but must be declared for one device", to_string(given.placement));
  if (given.is_reshapable && !sharding.empty()) refuse("it is reshapable, so it cannot be split");
  const Shape& shape = whole.shape(0);
  Layout layout = layout_of(mesh, shape, sharding);
  VariableOptions options = given;
  options.placement = mesh.devices();
  options.copies = VariableCopies::undeclared;
  options.shares.reset();

  if (std::ranges::none_of(layout, &Distribution::is_split)) {
    if (load) options.values = {loaded(load, share_under(mesh, shape, layout, 0), given.dtype)};
    return {whole, Variable(std::move(options)), std::move(layout)};
  }
  options.copies = VariableCopies::per_rank;
  options.shapes.clear();
  options.shares = {shape};
  std::vector<Share> shares;
  while (shares.size() < mesh.devices().size()) {
    shares.push_back(share_under(mesh, shape, layout, shares.size()));
    options.shapes.push_back(shares.back().shape);
    options.shares->starts.push_back(shares.back().starts);
  }
  if (load) {
    options.values = first_values(given, shares, load, is_local);
  } else if (!given.values.empty() && given.values[0].shape().rank() > 0) {
    const auto from_value = [&](const Share& share) { return take_share(given.values[0], share); };
    options.values = first_values(given, shares, from_value, is_local);
  }
  return {whole, Variable(std::move(options)), std::move(layout)};
}

}  // namespace rondo::spmd
