// Choosing how one node is split, from its rule and from how its inputs arrive.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sharding/labels.hpp"
#include "sharding/layout.hpp"

namespace rondo::spmd {

/// An input, a result or the variable of a node.
struct Port {
  Shape shape{};
  Labels labels{};
  /// How an input or a variable lies, or how a result is marked.
  Layout layout{};
  /// For an input: how it is to lie further on, as a gradient is where it updates its variable.
  Layout hint{};
  bool gives_elements = true;
  bool has_other_readers = false;
};

struct NodePorts {
  std::vector<Port> inputs{};
  std::vector<Port> results{};
  std::optional<Port> variable{};
  bool is_linear = false;
  std::string reduce = "sum";
};

/// What a node does along one axis of the mesh. With neither member set, it works on whole values.
struct Choice {
  /// The axes of this label are cut as `split` says.
  std::optional<int> label{};
  Distribution split{};
  /// Whether the node works on partial sums, and gives such.
  bool keeps_partial = false;
};

/// One for each axis of the mesh.
using Strategy = std::vector<Choice>;

/// Throws `unimplemented` if the node cannot work on its variable as that lies.
Strategy choose_strategy(const NodePorts& node, std::size_t mesh_axes);

Layout input_layout(const Strategy& strategy, const Port& input);
Layout result_layout(const Strategy& strategy, const Port& result, const std::string& reduce);

}  // namespace rondo::spmd
