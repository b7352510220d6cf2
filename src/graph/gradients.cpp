// Reverse-mode gradients: one sweep from the loss up to the first node, which asks each op's rule
// for its part of the backward pass.
#include <algorithm>
#include <iterator>
#include <utility>

#include "core/fail.hpp"
#include "graph/builder_state.hpp"
#include "graph/gradient_reads.hpp"
#include "graph/gradient_rule.hpp"

namespace rondo {
namespace {

// Checks too that the graph has the value.
DType float_dtype_of(const GraphBuilder& builder, const ValueRef& value, std::string_view role) {
  const TensorType type = builder.types(value)[0];
  if (!is_float(type.dtype)) {
    refuse("{}, {}, gives {}; gradients need a float dtype", role,
           describe(GraphData::of(builder).nodes[value.node]), to_string(type));
  }
  return type.dtype;
}

void check_options(const GraphBuilder& builder, const GradientOptions& options) {
  const DType dtype = float_dtype_of(builder, options.of, "the loss");
  for (const ValueRef& value : options.by) float_dtype_of(builder, value, "a value to vary");
  if (!options.weight) return;
  const DType other = float_dtype_of(builder, *options.weight, "the weight");
  if (other != dtype && other != gradient_dtype(dtype)) {
    refuse("the weight is {}, but the loss is {}; use Cast to give them one dtype", name_of(other),
           name_of(dtype));
  }
}

ValueRef seed(const GraphBuilder& builder, const GradientOptions& options, GradientSums& sums) {
  const Placement placement = builder.placement(options.of);
  sums.work_on(options.of.node);
  const DType dtype = gradient_dtype(sums.dtype_of(options.of));
  try {
    const ValueRef weight = options.weight ? sums.converted(placement, *options.weight, dtype)
                                           : sums.constant(placement, 1, dtype);
    return sums.add(placement, "ExpandLike", {weight, options.of});
  } catch (const Error& error) {
    throw Error(with_context("the weight does not fit the loss", error.status()));
  }
}

// The values whose gradients are needed: the aliases of `by`, and the reads that are in doubt.
std::vector<ValueRef> values_to_vary(const GradientOptions& options, const VariableReads& reads,
                                     std::span<const VariableReads::Doubt> doubts = {}) {
  std::vector<ValueRef> values;
  for (const ValueRef& value : options.by)
    std::ranges::copy(reads.aliases_of(value), std::back_inserter(values));
  for (const VariableReads::Doubt& doubt : doubts) values.push_back({doubt.node});
  return values;
}

void check_doubts(std::span<const VariableReads::Doubt> doubts, const GradientSums& sums) {
  for (const auto& [node, varied] : doubts) {
    if (!sums.has_terms({node})) continue;
    const std::vector<Node>& nodes = sums.graph().nodes;
    refuse(
        "it varies {}, but the loss also gets variable \"{}\" from {}, {}; vary that too, or pass "
        "it through StopGradient",
        describe(nodes[varied]), nodes[node].variable->options().name, describe(nodes[node]),
        nodes[node].op->gives_variable ? "on the other side of an update"
                                       : "which passes no gradient to it");
  }
}

// A whole node's result, with all that is known of the type of `value`.
ValueRef gradient_by(const ValueRef& value, std::span<const ValueRef> aliases,
                     const GraphBuilder& builder, GradientSums& sums) {
  sums.work_on(value.node);
  const Placement placement = builder.placement(value);
  const auto has_terms = [&](const ValueRef& alias) { return sums.has_terms(alias); };
  ValueRef gradient =
      std::ranges::any_of(aliases, has_terms) ? sums.total(value, aliases) : sums.zeros(value);
  if (builder.placement(gradient) != placement) gradient.component = value.component;
  gradient = sums.converted(placement, gradient, sums.dtype_of(value));
  if (builder.types(gradient) != builder.types(value)) {
    return sums.add(placement, "ReshapeLike", {gradient, value});
  }
  return gradient.component ? sums.add(placement, "Identity", {gradient}) : gradient;
}

// Moves up the nodes from `first` on that `results` need, over those that they do not, which end
// up last. Gives the number of nodes to keep.
std::size_t sort_out_dead_nodes(GraphData& graph, std::size_t first, std::span<ValueRef> results) {
  std::vector<bool> is_live(graph.nodes.size() - first);
  const auto keep = [&](std::span<const ValueRef> values) {
    for (const ValueRef& value : values) {
      if (value.node >= first) is_live[value.node - first] = true;
    }
  };
  keep(results);
  for (std::size_t index = graph.nodes.size(); index-- > first;) {
    if (is_live[index - first]) keep(graph.nodes[index].inputs);
  }

  std::vector<std::size_t> places(is_live.size());
  const auto renumber = [&](std::span<ValueRef> values) {
    for (ValueRef& value : values) {
      if (value.node >= first) value.node = places[value.node - first];
    }
  };
  std::size_t kept = first;
  for (std::size_t index = first; index < graph.nodes.size(); ++index) {
    if (!is_live[index - first]) continue;
    renumber(graph.nodes[index].inputs);
    std::swap(graph.nodes[kept], graph.nodes[index]);
    std::swap(graph.types[kept], graph.types[index]);
    places[index - first] = kept++;
  }
  renumber(results);
  return kept;
}

}  // namespace

std::vector<ValueRef> GraphBuilder::add_gradients(const GradientOptions& options) {
  GraphData& graph = state_->graph;
  const std::size_t first = graph.nodes.size();
  try {
    check_options(*this, options);
    const VariableReads reads(graph, options);
    const auto doubts = reads.doubts(Activity(graph, values_to_vary(options, reads)));
    const Activity activity(graph, values_to_vary(options, reads, doubts));
    GradientSums sums(*this, state_->registry, options);
    const ValueRef start = seed(*this, options, sums);
    if (activity.is_active(options.of)) sums.give(options.of, start);
    for (std::size_t node = options.of.node + 1; node-- > 0;) {
      apply_gradient_rule(node, activity, sums);
    }
    check_doubts(doubts, sums);
    std::vector<ValueRef> gradients;
    gradients.reserve(options.by.size());
    for (const ValueRef& value : options.by)
      gradients.push_back(gradient_by(value, reads.aliases_of(value), *this, sums));
    state_->truncate(sort_out_dead_nodes(graph, first, gradients));
    return gradients;
  } catch (...) {
    state_->truncate(first);
    throw Error(with_context(fmt::format("{}{}Gradient \"{}\"", options.origin,
                                         options.origin.empty() ? "" : ": ", options.name),
                             caught_status()));
  }
}

}  // namespace rondo
