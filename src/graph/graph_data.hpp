// What a Graph holds: nodes that are placed and checked, with their types.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/collective.hpp"
#include "core/drop_notice.hpp"
#include "graph/wait_graph.hpp"
#include "rondo/graph.hpp"
#include "rondo/status.hpp"

namespace rondo {

struct Fusion;

struct Node {
  std::string name;
  std::string origin;
  std::shared_ptr<const OpDefinition> op;
  Attributes attributes;
  Placement placement;
  std::vector<ValueRef> inputs;
  std::vector<ValueRef> after;
  /// For a state op.
  std::optional<Variable> variable;
  /// For an op that the rendezvous carries out.
  std::optional<CollectiveCall> call;
  /// For a task, whose op has only a name.
  std::function<void()> task;
  std::optional<double> nanoseconds;
  /// For an op with a decomposition: a graph with an Input for each input, and an output for each
  /// result.
  std::optional<Graph> body;
  /// For a node of such a body: the op that the user wrote, by which messages call it.
  std::shared_ptr<const OpDefinition> written_op;
  /// For a node that does the work of several.
  std::shared_ptr<const Fusion> fusion;

  [[nodiscard]] const std::string& op_name() const noexcept {
    return (written_op ? written_op : op)->name;
  }
  [[nodiscard]] bool writes_variable() const noexcept {
    return variable && op->variable_access != VariableAccess::reads;
  }
  /// How many of its last inputs stand for attributes.
  [[nodiscard]] std::size_t operand_count() const noexcept {
    return inputs.size() - std::min(inputs.size(), op->max_inputs);
  }
  /// Whether the node's results depend on that input's elements, and not just on its shape.
  [[nodiscard]] bool reads_elements_of(std::size_t input) const noexcept {
    return input < op->value_inputs || input >= op->max_inputs;
  }
  /// The inputs that the member of that rank reads.
  [[nodiscard]] std::span<const ValueRef> inputs_of(std::size_t rank) const noexcept {
    return op->has_input_a_member ? std::span(inputs).subspan(rank, 1) : std::span(inputs);
  }
  /// How many tensors a run is fed for it.
  [[nodiscard]] std::size_t feed_count() const noexcept;
  /// Whether the node meets others by key, and not just its own members.
  [[nodiscard]] bool has_key() const noexcept { return call && call->key; }
};

/// The nodes that a fused one came from, in their order. An input of a part is the fused node's
/// input of that number, and past those, the result of an earlier part.
struct Fusion {
  std::vector<Node> parts;
  std::size_t inputs = 0;

  /// Whether that part gives one of the fused node's results.
  [[nodiscard]] bool is_result(std::size_t part) const noexcept {
    return part + 1 == parts.size() || parts[part].writes_variable();
  }
};

/// The node itself, or those that it came from.
inline std::span<const Node> parts_of(const Node& node) noexcept {
  return node.fusion ? std::span(node.fusion->parts) : std::span(&node, 1);
}

/// What would add it again. The host may write to its tensors.
NodeOptions options_of(const Node& node);

/// As `train.yaml:14:5: Add "sum"`.
std::string describe(const Node& node);
/// As `train.yaml:14:5: Add "sum" on cpu:1`.
std::string describe(const Node& node, Device device);
/// A failure of the node on that device. A fused node's failures name their own parts.
Status failure_of(const Node& node, Device device, const Status& cause);

/// The types of one node's results on each of its members. Members that agree, as most do, share.
class NodeTypes {
 public:
  /// Gives the next member's.
  void push_back(std::span<const TensorType> results);

  [[nodiscard]] std::size_t result_count() const noexcept { return result_count_; }
  [[nodiscard]] std::span<const TensorType> of(std::size_t rank) const noexcept {
    const std::size_t first = types_.size() == result_count_ ? 0 : rank * result_count_;
    return std::span(types_).subspan(first, result_count_);
  }
  /// Every member's, or those that all share.
  [[nodiscard]] std::span<const TensorType> all() const noexcept { return types_; }

  bool operator==(const NodeTypes& other) const noexcept { return types_ == other.types_; }

 private:
  std::vector<TensorType> types_;
  std::size_t result_count_ = 0;
  std::size_t members_ = 0;
};

struct GraphData {
  std::string name;
  Group devices;
  std::vector<Node> nodes;
  /// One a node, as far as they are known without the feeds.
  std::vector<NodeTypes> types;
  /// For each tensor that a run is fed, its node.
  std::vector<std::size_t> feeds;
  std::vector<ValueRef> outputs;
  WaitGraph waits;
  /// Set once it is frozen. Last, so that watchers hear while the rest is still there.
  std::unique_ptr<DropNotice> on_drop;

  static const std::shared_ptr<const GraphData>& of(const Graph& graph) noexcept {
    return graph.data_;
  }
  /// What has been added so far, without its waits.
  static const GraphData& of(const GraphBuilder& builder) noexcept;
  /// Adds an Input that is fed one tensor a member, and has exactly these types.
  static ValueRef add_input(GraphBuilder& builder, const Placement& placement,
                            std::span<const TensorType> types);

  /// The body of a node that is about to be added to that builder. Throws if it is not sound.
  static Graph decompose(const GraphBuilder& builder, const Node& node);

  /// Throws `out_of_range` past the end.
  [[nodiscard]] const Node& node(std::size_t index) const;
  Graph freeze() && {
    on_drop = std::make_unique<DropNotice>();
    return Graph(std::make_shared<const GraphData>(std::move(*this)));
  }
};

}  // namespace rondo
