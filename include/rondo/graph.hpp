// A tensor program as data: nodes, where they run, and which of their values come back.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/device.hpp"
#include "rondo/op.hpp"

namespace rondo {

struct GraphData;

/// The most nodes in a graph, where one on a group counts once a member.
inline constexpr std::size_t max_placed_nodes = std::size_t{1} << 22;

/// One result of a node, or one device's component of that.
struct ValueRef {
  /// The node's place in its graph, from 0.
  std::size_t node = 0;
  std::size_t result = 0;
  std::optional<Device> component{};
};

struct NodeOptions {
  /// What messages call the node. It also picks the node's random numbers.
  std::string name{};
  std::string op{};
  std::vector<ValueRef> inputs{};
  Attributes attributes{};
  /// Without one, the node goes where its variable is, else on the group of its first input that is
  /// on a group, else where its first input is, else on the first device.
  std::optional<Placement> placement{};
  /// Nodes to wait for without reading them.
  std::vector<ValueRef> after{};
  /// Where the node was written, such as `train.yaml:14:5`. Its messages start with this.
  std::string origin{};
};

/// Immutable, cheap to copy, and safe to share among threads and runtimes.
class Graph {
 public:
  [[nodiscard]] const std::string& name() const noexcept;

 private:
  friend struct GraphData;
  explicit Graph(std::shared_ptr<const GraphData> data) noexcept : data_(std::move(data)) {}

  std::shared_ptr<const GraphData> data_;
};

/// Checks each node as it is added: a call that throws an Error leaves the builder as it was.
/// One thread at a time may use it.
class GraphBuilder {
 public:
  /// Nodes may run on any of `devices`.
  explicit GraphBuilder(Group devices, std::string name = {},
                        OpRegistry registry = OpRegistry::builtin());
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  /// Gives the node's first result. A run is fed one tensor for each `Input`, in the order added.
  ValueRef add(NodeOptions node);

  /// A run gives its outputs in the order added.
  void output(const ValueRef& value);

  [[nodiscard]] Placement placement(const ValueRef& value) const;
  /// The type of each component, in rank order, as far as it is known before a run.
  [[nodiscard]] std::vector<TensorType> types(const ValueRef& value) const;

  [[nodiscard]] Graph build() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondo
