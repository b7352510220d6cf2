#include "program/checks/row_scaling.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>
#include <tuple>

#include "core/fail.hpp"
#include "graph/inference.hpp"
#include "program/element_sum.hpp"

namespace rondo {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op->name) != ops.end();
}

bool is_one_number(const Shape& shape) { return shape.is_known() && shape.count() == 1; }

}  // namespace

RowScaling::RowScaling(const GraphData& graph, std::span<const Feed> feeds, std::int64_t batch,
                       Sent& sent)
    : graph_(graph), batch_(batch), scalings_(graph.nodes.size()) {
  for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
    Scaling& scaling = scalings_[graph.feeds[feed]];
    if (feeds[feed].kind == Feed::Kind::rows) scaling = {.is_of_rows = true, .has_row_axis = true};
    if (feeds[feed].kind == Feed::Kind::batch_size)
      scaling = {.is_of_rows = true, .batch_power = 1};
  }
  std::unordered_map<const VariableOptions*, Scaling> written;
  for (std::size_t index = 0; index < scalings_.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!node.op->is_feed) scalings_[index] = node.call ? of_collective(index, sent) : of_op(index);
    if (!node.variable) continue;
    Scaling& latest = written[&node.variable->options()];
    if (node.op->variable_access != VariableAccess::reads) latest = scalings_[index];
    scalings_[index] = latest;
  }
}

MetricKind RowScaling::kind_of(const ValueRef& value) const {
  const Scaling& scaling = scalings_[value.node];
  // One number that no row enters, such as a learning rate, holds for the whole batch.
  if (!scaling.is_of_rows)
    return is_one_number(shape_of(value)) ? MetricKind::batch_mean : MetricKind::own_sum;
  if (scaling.doubt != nullptr && scaling.power() > 0) {
    refuse(
        "{}: a metric rests on this sum over rows, which a constant in effect divides by their "
        "number; for their mean, divide by BatchSize or use ReduceMean, and for a scale, apply it "
        "before the sum",
        describe(*scaling.doubt));
  }
  if (scaling.has_row_axis && scaling.batch_power < 0)
    return scaling.is_own ? MetricKind::part_of_mean : MetricKind::batch_mean;
  if (scaling.has_row_axis || scaling.power() > 0)
    return scaling.is_own ? MetricKind::own_sum : MetricKind::batch_sum;
  if (!scaling.is_own) return MetricKind::batch_mean;
  return scaling.own_power > 0 ? MetricKind::part_of_mean : MetricKind::own_mean;
}

const Node* RowScaling::mean_of_share(std::size_t outputs) const {
  std::vector<bool> is_used(graph_.nodes.size());
  for (const ValueRef& output : std::span(graph_.outputs).first(outputs))
    is_used[output.node] = true;
  for (const Node& node : graph_.nodes) {
    for (const ValueRef& input : node.inputs) is_used[input.node] = true;
  }
  for (std::size_t index = 0; index < is_used.size(); ++index) {
    const Node& node = graph_.nodes[index];
    const Scaling& scaling = scalings_[index];
    if (!is_used[index] || !scaling.is_own || scaling.has_row_axis) continue;
    if (node.op->name == "Div"
            ? read(node.inputs[1]).own_power > 0
            : node.op->name == "ReduceMean" && reduces_rows(node.inputs[0], node.attributes))
      return &node;
  }
  return nullptr;
}

const Shape& RowScaling::shape_of(const ValueRef& value) const {
  return graph_.types[value.node].of(0)[value.result].shape;
}

RowScaling::Scaling RowScaling::read(const ValueRef& value) const {
  const bool is_in_one_place =
      value.component || graph_.nodes[value.node].placement.group() == nullptr;
  return is_in_one_place ? scalings_[value.node].as_whole() : scalings_[value.node];
}

// An op that is not known to change the scaling has that of the input which grows fastest.
RowScaling::Scaling RowScaling::of_inputs(const Node& node) const {
  const auto growth = [](const Scaling& each) {
    return std::tuple(each.is_of_rows, each.has_row_axis, each.power(), each.is_own);
  };
  Scaling fastest;
  bool is_own = false;
  for (const ValueRef& input : node.inputs) {
    const Scaling scaling = read(input);
    is_own = is_own || scaling.is_own;
    if (growth(scaling) > growth(fastest)) fastest = scaling;
  }
  fastest.is_own = is_own;
  return fastest;
}

RowScaling::Scaling RowScaling::of_collective(std::size_t index, Sent& sent) const {
  const Node& node = graph_.nodes[index];
  if (node.call->kind == CollectiveKind::receive) {
    const auto known = sent.find(Meeting::of(*node.call, node.placement.devices()[0]));
    if (known != sent.end()) return known->second;
    // Nothing is known of the sender, so it is taken to give rows or their sum.
    const bool is_sum = is_one_number(shape_of({index}));
    return {true, !is_sum, true, is_sum ? 1 : 0, 0};
  }
  Scaling scaling = read(node.inputs[0]);
  switch (node.call->kind) {
    case CollectiveKind::all_reduce:
      // Each member is left an equal part of the batch's sum.
      if (node.call->reduce == Reduce::mean && (scaling.own_power > 0 || scaling.has_row_axis))
        return scaling;
      return scaling.as_whole();
    case CollectiveKind::send:
      if (scaling.is_of_rows) sent[Meeting::of(*node.call, node.placement.devices()[0])] = scaling;
      return scaling;
    case CollectiveKind::all_gather:
      return scaling.as_whole();
    case CollectiveKind::reduce_scatter:
      scaling.is_own = scaling.is_of_rows;
      return scaling;
    default:
      return scaling;
  }
}

RowScaling::Scaling RowScaling::of_op(std::size_t index) const {
  const Node& node = graph_.nodes[index];
  Scaling scaling = of_inputs(node);
  if (!scaling.is_of_rows) return scaling;
  const auto drop_row_axis = [&](int power) {
    scaling.has_row_axis = false;
    (scaling.is_own ? scaling.own_power : scaling.batch_power) += power;
  };
  if (is_one_of(node, {"Mul", "Div"})) {
    const int sign = node.op->name == "Mul" ? 1 : -1;
    const Scaling left = read(node.inputs[0]);
    const Scaling right = read(node.inputs[1]);
    scaling.own_power = left.own_power + sign * right.own_power;
    scaling.batch_power = left.batch_power + sign * right.batch_power;
    if (!scaling.has_row_axis && scaling.power() > 0 && divides_by_usual_rows(node))
      scaling.doubt = &node;
  } else if (node.op->name == "Pow" && constant_of(node.inputs[1]) == -1) {
    scaling.own_power = -scaling.own_power;
    scaling.batch_power = -scaling.batch_power;
  } else if (is_one_of(node, {"Shape", "Size"})) {
    scaling.own_power = scaling.batch_power = 0;
    drop_row_axis(scaling.has_row_axis ? 1 : 0);
  } else if (node.op->name == "Shard") {
    scaling.is_own = true;
  } else if (is_one_of(node, {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"})) {
    if (reduces_rows(node.inputs[0], node.attributes))
      drop_row_axis(node.op->name == "ReduceSum" ? 1 : 0);
  } else if (is_one_of(node, {"MatMul", "Gemm"}) && scaling.has_row_axis) {
    const auto lacks_extent = [&](const ValueRef& input) { return !shape_of(input).is_known(); };
    if (shape_of({index}).is_known() && std::ranges::any_of(node.inputs, lacks_extent))
      drop_row_axis(1);
  }
  return scaling;
}

std::optional<double> RowScaling::constant_of(const ValueRef& value) const {
  const Node* source = &graph_.nodes[value.node];
  while (is_one_of(*source, {"Cast", "Identity"})) source = &graph_.nodes[source->inputs[0].node];
  const Tensor* const tensor =
      source->op->name == "Constant" ? source->attributes.find<Tensor>("value") : nullptr;
  return tensor != nullptr && tensor->count() == 1 ? std::optional(sum_of(*tensor)) : std::nullopt;
}

// Losses are often weighted, so a factor counts only if it fits the whole batch and is not a half.
bool RowScaling::divides_by_usual_rows(const Node& node) const {
  const bool is_product = node.op->name == "Mul";
  return std::ranges::any_of(std::span(node.inputs).subspan(is_product ? 0 : 1), [&](auto& input) {
    const std::optional<double> value = constant_of(input);
    if (!value) return false;
    const double divisor = is_product ? 1 / *value : *value;
    const auto is_near = [&](double rows) { return std::abs(divisor / rows - 1) < 0.001; };
    const auto rows = static_cast<double>(batch_);
    return divisor > (is_product ? 2 : 1) &&
           (is_near(rows) ||
            (!is_product && is_near(rows / static_cast<double>(node.placement.size()))));
  });
}

// The rows are the first extent that is not known, or else the first.
bool RowScaling::reduces_rows(const ValueRef& input, const Attributes& attributes) const {
  if (!read(input).has_row_axis) return false;
  const Integers* const given = attributes.find<Integers>("axes");
  if (given == nullptr || given->empty()) {
    const bool* const is_noop = attributes.find<bool>("noop_with_empty_axes");
    return is_noop == nullptr || !*is_noop;
  }
  const Shape& shape = shape_of(input);
  const auto* const unknown = std::ranges::find(shape, unknown_extent);
  const std::int64_t rows = unknown != shape.end() ? unknown - shape.begin() : 0;
  return std::ranges::any_of(*given, [&](std::int64_t axis) {
    return axis == rows ||
           (shape.has_rank() && axis + static_cast<std::int64_t>(shape.rank()) == rows);
  });
}

std::vector<NodeTypes> types_for_batch(const GraphData& graph, std::span<const Feed> feeds,
                                       std::int64_t rows) {
  std::vector<TensorType> types;
  for (const Feed& feed : feeds) {
    TensorType& type = types.emplace_back(graph.types[graph.feeds[types.size()]].of(0)[0]);
    if (feed.kind == Feed::Kind::field || feed.kind == Feed::Kind::rows) type.shape[0] = rows;
  }
  std::vector<NodeTypes> inferred = infer_graph(graph, types);
  return inferred.empty() ? graph.types : inferred;
}

}  // namespace rondo
