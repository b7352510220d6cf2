// A tensor program as data: nodes, where they run, and which of their values come back.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/graph_core.hpp"
#include "rondo/op.hpp"

namespace rondo {

/// The most nodes in a graph, where one on a group counts once a member.
inline constexpr std::size_t max_placed_nodes = std::size_t{1} << 22;

/// One result of a node, or one device's component of that.
struct ValueRef {
  /// The node's place in its graph, from 0.
  std::size_t node = 0;
  std::size_t result = 0;
  std::optional<Device> component{};

  auto operator<=>(const ValueRef&) const = default;
};

struct NodeOptions {
  /// What messages call the node. It also picks the node's random numbers.
  std::string name{};
  std::string op{};
  /// In place of an op: plain code, which gives no result, so that only `after` can name it. It is
  /// called once a member in each run, on any thread, and must not block. Runs may overlap.
  std::function<void()> task{};
  /// The least that the task takes. Rondo measures tasks as they run, and from then on runs short
  /// ones in batches, and perhaps inside `Runtime::run`. This does so from the first run, or with
  /// 10 µs or more, never.
  std::optional<double> nanoseconds{};
  std::vector<ValueRef> inputs{};
  Attributes attributes{};
  /// Without a placement, the node goes where its variable is, else on the group of its first input
  /// that is on a group, else where its first input is, else on the first device.
  std::optional<Placement> placement{};
  /// Nodes to wait for without reading them.
  std::vector<ValueRef> after{};
  /// Where the node was written, such as `train.yaml:14:5`. Its messages start with this.
  std::string origin{};
};

struct GradientOptions {
  /// The loss is the sum of all this value's elements, over all its members.
  ValueRef of{};
  /// Each gradient has the type and the placement of its value, and is zero if the loss does not
  /// depend on that.
  std::vector<ValueRef> by{};
  /// What each element is multiplied by in the sum that is the loss. It is broadcast to the shape
  /// of `of`.
  std::optional<ValueRef> weight{};
  /// The new nodes' names start with this one, and they have this origin.
  std::string name = "gradient";
  std::string origin{};
};

/// Gives a graph that means the same, or its argument. It must keep the Inputs, the outputs and the
/// uses of keys, each in their order. Many threads may call it at once.
using Pass = std::function<Graph(const Graph&)>;

/// A graph as it was written, or as the built-in passes leave it.
enum class GraphForm { written, optimized };

/// A picture of the graph's nodes, their types and their devices, in Graphviz's DOT language.
[[nodiscard]] RONDO_API std::string to_dot(const Graph& graph, GraphForm form = GraphForm::written);

/// Checks each node as it is added: a call that throws an Error leaves the builder as it was.
/// One thread at a time may use it.
class RONDO_API GraphBuilder {
 public:
  /// Nodes may run on any of `devices`.
  explicit GraphBuilder(Group devices, std::string name = {},
                        OpRegistry registry = OpRegistry::builtin());
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  /// Gives the node's first result. A run is fed one tensor for each `Input`, in the order added,
  /// or one a member if it is `per_member`.
  ValueRef add(NodeOptions node);

  /// Adds a copy of each node of `graph`, and gives the copies of its outputs. Its first `Input`
  /// nodes are replaced by `inputs`, in order. The copies' names start with `prefix`.
  std::vector<ValueRef> add_copy(const Graph& graph, std::span<const ValueRef> inputs = {},
                                 std::string_view prefix = {});

  /// Adds the nodes of a backward pass, and gives one gradient for each of `options.by`.
  std::vector<ValueRef> add_gradients(const GradientOptions& options);

  /// A run gives its outputs in the order added.
  void output(const ValueRef& value);

  /// As in Graph.
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] NodeOptions node(std::size_t index) const;

  [[nodiscard]] Placement placement(const ValueRef& value) const;
  /// The type of each component, in rank order, as far as it is known before a run.
  [[nodiscard]] std::vector<TensorType> types(const ValueRef& value) const;

  [[nodiscard]] Graph build() &&;

 private:
  friend struct GraphData;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondo
