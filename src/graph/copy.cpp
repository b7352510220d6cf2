// Copying one graph into another that is being built.
#include <algorithm>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/builder_state.hpp"
#include "graph/placement.hpp"

namespace rondo {
namespace {

// The copies keep their own definitions, so the registry need not have them. But one graph must not
// mean two things by one name.
void check_versions(const GraphData& source, const OpRegistry& registry) {
  std::unordered_set<const OpDefinition*> seen;
  for (const Node& node : source.nodes) {
    if (node.task || !seen.insert(node.op.get()).second) continue;
    for (const auto& own : registry.ops()) {
      if (!equal_in_any_case(own->name, node.op->name) || own->version == node.op->version)
        continue;
      fail(Code::failed_precondition,
           "{}: its op is of version {}, but the builder's is of version {}; build both graphs "
           "with one registry",
           describe(node), node.op->version, own->version);
    }
  }
}

void check_input_count(const GraphData& source, std::size_t given) {
  const auto is_input = [](const Node& node) { return node.op->is_feed; };
  const auto count = static_cast<std::size_t>(std::ranges::count_if(source.nodes, is_input));
  if (given > count) {
    refuse("the graph to copy has {}, but is given {}", counted(count, "Input node"),
           counted(given, "value"));
  }
}

// `copies` has what stands for each node so far: its copy, or the value that replaced it.
ValueRef copy_of(const ValueRef& value, std::span<const ValueRef> copies) {
  ValueRef copy = copies[value.node];
  copy.result += value.result;
  if (!copy.component) copy.component = value.component;
  return copy;
}

void check_replacement(const GraphData& graph, const ValueRef& value, const Node& input,
                       const NodeTypes& wanted) try {
  check_reference(graph, value);
  for (std::size_t rank = 0; rank < input.placement.size(); ++rank) {
    const std::size_t component = component_read(graph, value, input.placement.devices()[rank]);
    const TensorType& given = graph.types[value.node].of(component)[value.result];
    const TensorType& declared = wanted.of(rank)[0];
    if (given.dtype != declared.dtype || !compatible(given.shape, declared.shape)) {
      refuse("it takes {}, but is given {}", to_string(declared), to_string(given));
    }
  }
} catch (const Error& error) {
  throw Error(with_context(describe(input), error.status()));
}

// Gives what stands for an Input. Its readers rely on where it is and on what it waits for.
ValueRef replace(GraphBuilder& builder, const Node& input, const NodeTypes& wanted,
                 const ValueRef& value) {
  check_replacement(GraphData::of(builder), value, input, wanted);
  if (input.after.empty() && builder.placement(value) == input.placement) return value;
  return builder.add({.name = input.name,
                      .op = "Identity",
                      .inputs = {value},
                      .placement = input.placement,
                      .after = input.after,
                      .origin = input.origin});
}

void check_placement(const GraphData& graph, const Node& node) try {
  place(graph, node, node.placement);
} catch (const Error& error) {
  throw Error(with_context(describe(node), error.status()));
}

}  // namespace

std::vector<ValueRef> GraphBuilder::add_copy(const Graph& graph, std::span<const ValueRef> inputs,
                                             std::string_view prefix) {
  const GraphData& source = *GraphData::of(graph);
  check_input_count(source, inputs.size());
  check_versions(source, state_->registry);
  // Later, one of the copies could pass for a value that is not there.
  for (const ValueRef& input : inputs) check_reference(state_->graph, input);

  const std::size_t size_before = size();
  try {
    std::vector<ValueRef> copies;
    copies.reserve(source.nodes.size());
    for (Node node : source.nodes) {
      const NodeTypes& types = source.types[copies.size()];
      const bool is_input = node.op->is_feed;
      node.name.insert(0, prefix);
      for (ValueRef& value : node.inputs) value = copy_of(value, copies);
      for (ValueRef& value : node.after) value = copy_of(value, copies);
      if (is_input && !inputs.empty()) {
        copies.push_back(replace(*this, node, types, inputs.front()));
        inputs = inputs.subspan(1);
        continue;
      }
      check_placement(state_->graph, node);
      copies.push_back(state_->append(std::move(node)));
      // A traced Input knows more of its members' shapes than its attributes say.
      if (is_input) state_->graph.types.back() = types;
    }
    std::vector<ValueRef> outputs = source.outputs;
    for (ValueRef& value : outputs) value = copy_of(value, copies);
    return outputs;
  } catch (...) {
    state_->truncate(size_before);
    throw;
  }
}

}  // namespace rondo
