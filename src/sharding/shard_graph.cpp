#include "sharding/shard_graph.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "graph/graph_data.hpp"
#include "graph/placement.hpp"
#include "sharding/mesh_builder.hpp"
#include "sharding/node_rule.hpp"

namespace rondo::spmd {
namespace {

// All that the pass knows of one value of the old graph.
struct Entry {
  MeshValue value;
  std::optional<Layout> mark{};
  /// See Port::hint. Empty if there is none.
  Layout hint{};
  /// The uses of its elements, by nodes and as an output.
  std::size_t readers = 0;
};

class ShardingPass {
 public:
  ShardingPass(const Graph& graph, const Mesh& mesh, const OpRegistry& registry,
               MeshVariables& variables)
      : old_(*GraphData::of(graph)), variables_(variables), builder_(mesh, old_.name, registry) {}

  Graph run(std::span<const ShardingMark> marks) && {
    for_each_node(&ShardingPass::survey);
    for (const ValueRef& output : old_.outputs) ++entry(output).readers;
    for (const ShardingMark& mark : marks) take_mark(mark);
    for (std::size_t index = old_.nodes.size(); index-- > 0;) pass_hint_back(index);
    for_each_node(&ShardingPass::translate);
    for (const ValueRef& output : old_.outputs) {
      const Node& node = old_.nodes[output.node];
      builder_.work_on(node.name, node.origin);
      Entry& own = entry(output);
      const Layout layout = own.mark.value_or(builder_.replicated());
      builder_.builder().output(builder_.form_of(own.value, layout));
    }
    return std::move(builder_.builder()).build();
  }

 private:
  Entry& entry(const ValueRef& value) { return entries_[value.node][value.result]; }
  [[nodiscard]] const MeshVariable& variable_of(const Node& node) const {
    return variables_.at(&node.variable->options());
  }

  void for_each_node(void (ShardingPass::*step)(std::size_t)) {
    for (std::size_t index = 0; index < old_.nodes.size(); ++index) {
      try {
        (this->*step)(index);
      } catch (const Error& error) {
        throw Error(with_context("sharding " + describe(old_.nodes[index]), error.status()));
      }
    }
  }

  void survey(std::size_t index) {
    const Node& node = old_.nodes[index];
    if (node.placement.size() > 1 || node.call || node.op->needs_group)
      refuse("it involves several devices, but the graph must be written for one");
    if (node.variable && !variables_.contains(&node.variable->options())) {
      variables_.emplace(&node.variable->options(),
                         split_variable(builder_.mesh(), *node.variable, {}, {}, {}));
    }
    std::vector<Entry>& results = entries_.emplace_back();
    for (const TensorType& type : old_.types[index].of(0)) results.push_back({{type}});
    bool is_fed = node.op->is_feed;
    for (std::size_t place = 0; place < node.inputs.size(); ++place) {
      is_fed = is_fed || depends_on_feed_[node.inputs[place].node];
      if (node.reads_elements_of(place)) ++entry(node.inputs[place]).readers;
    }
    depends_on_feed_.push_back(is_fed);
  }

  void take_mark(const ShardingMark& mark) {
    check_reference(old_, mark.value);
    try {
      Entry& own = entry(mark.value);
      if (own.mark) refuse("the value is marked twice");
      own.mark = layout_of(builder_.mesh(), own.value.type.shape, mark.sharding);
      for (Distribution& each : *own.mark) {
        using enum Distribution::Source;
        each.source = depends_on_feed_[mark.value.node] ? feed : constant;
      }
    } catch (const Error& error) {
      throw Error(
          with_context("the mark on " + describe(old_.nodes[mark.value.node]), error.status()));
    }
  }

  // What is written to a whole variable is best split as that is, and so is what it is computed
  // from element by element.
  void pass_hint_back(std::size_t index) {
    const Node& node = old_.nodes[index];
    if (!node.writes_variable() && !node.op->is_elementwise) return;
    const Entry& result = entries_[index][0];
    const Layout& hint = node.variable ? variable_of(node).layout : result.hint;
    const Shape& shape = node.variable ? node.variable->shape(0) : result.value.type.shape;
    for (const ValueRef& input : node.inputs) {
      if (Entry& own = entry(input); own.hint.empty() && own.value.type.shape == shape)
        own.hint = hint;
    }
  }

  MappedNode mapped(std::size_t index) {
    const Node& node = old_.nodes[index];
    MappedNode result{node, old_.types[index].of(0)};
    for (const ValueRef& earlier : node.after) {
      const std::vector<ValueRef>& ends = ends_[earlier.node];
      result.after.insert(result.after.end(), ends.begin(), ends.end());
    }
    const std::size_t own_inputs = node.inputs.size() - node.operand_count();
    for (const ValueRef& input : node.inputs) {
      Entry& own = entry(input);
      const std::size_t place = result.inputs.size();
      result.inputs.push_back(&own.value);
      result.ports.inputs.push_back(
          {.shape = own.value.type.shape,
           .layout = own.value.layout(),
           .hint = own.hint,
           .gives_elements = place < own_inputs && node.reads_elements_of(place),
           .has_other_readers = own.readers > 1});
    }
    for (const Entry& own : entries_[index]) {
      result.ports.results.push_back(
          {.shape = own.value.type.shape, .layout = own.mark.value_or(Layout())});
    }
    if (node.variable) {
      result.variable = &variable_of(node).shares;
      result.ports.variable = {.shape = node.variable->shape(0),
                               .layout = variable_of(node).layout};
    }
    return result;
  }

  void translate(std::size_t index) {
    const Node& node = old_.nodes[index];
    builder_.work_on(node.name, node.origin);
    MappedNode own = mapped(index);
    std::vector<ValueRef>& ends = ends_.emplace_back();
    if (node.task) {
      NodeOptions task = options_of(node);
      task.placement = builder_.mesh().devices()[0];
      task.after = own.after;
      ends.push_back(builder_.builder().add(std::move(task)));
      return;
    }
    for (Form& form : shard_node(own, builder_)) {
      Entry& result = entries_[index][ends.size()];
      ends.push_back(form.value);
      result.value.forms.push_back(std::move(form));
      if (result.mark) builder_.mark(result.value, *result.mark);
    }
  }

  const GraphData& old_;
  MeshVariables& variables_;
  MeshBuilder builder_;
  // `entries_` and `depends_on_feed_` are by old node.
  std::vector<std::vector<Entry>> entries_;
  std::vector<bool> depends_on_feed_;
  /// What to wait for in its place.
  std::vector<std::vector<ValueRef>> ends_;
};

}  // namespace

Graph shard_graph(const Graph& graph, std::span<const ShardingMark> marks, const Mesh& mesh,
                  const OpRegistry& registry, MeshVariables& variables) {
  return ShardingPass(graph, mesh, registry, variables).run(marks);
}

}  // namespace rondo::spmd
