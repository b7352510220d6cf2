#include "ops/collective_gradients.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/split.hpp"
#include "ops/derivative.hpp"

namespace rondo::ops {
namespace {

std::int64_t ranks_of(const GradientContext& node) {
  return static_cast<std::int64_t>(node.ranks());
}

// A collective that waits as long as the node does, and sums by its algorithm.
Term among_members(GradientContext& node, std::string op, std::vector<ValueRef> inputs,
                   Attributes attributes = {}) {
  if (const auto* timeout = node.attributes().find("timeout")) attributes.set("timeout", *timeout);
  const auto* algorithm = node.attributes().find("algorithm");
  if (algorithm != nullptr && op == "AllReduce") attributes.set("algorithm", *algorithm);
  return {node, node.add(std::move(op), std::move(inputs), std::move(attributes))};
}

// The product of the other members' inputs, of which there must be some. It does not divide, so it
// is right at zero too. `window` is that of the `width` ranks before this one, and grows by
// doubling.
Term product_of_others(GradientContext& node) {
  const auto shifted = [&](const ValueRef& value, std::size_t offset) {
    return among_members(node, "Shift", {value}, {{"offset", static_cast<std::int64_t>(offset)}});
  };
  const std::size_t others = node.ranks() - 1;
  Term window = shifted(node.input(0), 1);
  std::size_t width = 1;
  for (std::size_t bit = std::bit_floor(others) / 2; bit > 0; bit /= 2) {
    window = window * shifted(window, width);
    width *= 2;
    if ((others & bit) != 0) window = window * shifted(node.input(0), ++width);
  }
  return window;
}

// From the gradient of the whole reduction, summed over the members, and the reduction itself.
Term share_of_reduction(GradientContext& node, const Term& g, const ValueRef& reduction) {
  const auto& reduce = node.attributes().get<std::string>("reduce");
  if (reduce == "sum" || node.ranks() == 1) return g;
  if (reduce == "mean") return g / g.number(static_cast<double>(node.ranks()));
  if (reduce == "prod") return g * product_of_others(node);
  // Members that tie share equally.
  const Term wins = Term(node, node.input(0)).apply("Equal", {reduction});
  const Term count = among_members(node, "AllReduce", {wins.cast_like(g)});
  return share_among_winners(wins, g / count, g, {node, reduction});
}

// Whether the inputs are known to have the rows that ReduceScatter would give back.
bool rows_are_shards(const std::vector<TensorType>& inputs) {
  std::int64_t rows = 0;
  for (const TensorType& input : inputs) {
    if (!input.shape.has_rank() || input.shape[0] == unknown_extent) return false;
    rows += input.shape[0];
  }
  for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
    if (inputs[rank].shape[0] != part_of(rows, inputs.size(), rank).count) return false;
  }
  return true;
}

}  // namespace

void all_reduce_gradient(GradientContext& node) {
  const Term total = among_members(node, "AllReduce", {node.gradient()});
  node.give(0, share_of_reduction(node, total, node.result(0)));
}

void broadcast_gradient(GradientContext& node) {
  const Term total = among_members(node, "AllReduce", {node.gradient()});
  const Tensor root = Tensor::scalar(node.attributes().get<std::int64_t>("root"));
  const Term rank(node, node.add("ReplicaId", {}));
  const Term is_root =
      rank.apply("Equal", {node.add("Constant", {}, {{"dtype", DType::i64}, {"value", root}})});
  node.give(0, is_root.apply("Where", {total, total.number(0)}));
}

void all_gather_gradient(GradientContext& node) {
  const ValueRef x = node.input(0);
  if (rows_are_shards(node.types(x))) {
    return node.give(0, among_members(node, "ReduceScatter", {node.gradient()}));
  }
  // A reduce-scatter by each member's own number of rows.
  const ValueRef rows = node.add("Shape", {x}, {{"end", std::int64_t{1}}});
  const Term lengths = among_members(node, "AllGather", {rows});
  node.give(0, among_members(node, "AllToAll", {node.gradient(), lengths})
                   .apply("Reshape", {}, {{"shape", Integers{ranks_of(node), -1}}})
                   .apply("ReduceSum", {}, {{"axes", Integers{0}}})
                   .apply("ReshapeLike", {x}));
}

void reduce_scatter_gradient(GradientContext& node) {
  const Term whole = among_members(node, "AllGather", {node.gradient()});
  node.give(0, share_of_reduction(node, whole, among_members(node, "AllGather", {node.result(0)})));
}

void all_to_all_gradient(GradientContext& node) {
  node.give(0, among_members(node, "AllToAll", {node.gradient(), node.result(1)}));
}

void shift_gradient(GradientContext& node) {
  const bool wraps = node.attributes().get<bool>("wrap");
  const auto given = node.attributes().get<std::int64_t>("offset");
  // The node's shift, by an offset that can be negated.
  const std::int64_t ranks = ranks_of(node);
  const std::int64_t offset = wraps ? given % ranks : std::clamp(given, -ranks, ranks);
  node.give(
      0, among_members(node, "Shift", {node.gradient()}, {{"offset", -offset}, {"wrap", wraps}}));
}

}  // namespace rondo::ops
