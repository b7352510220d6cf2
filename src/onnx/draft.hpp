// A graph in the making. Unlike a GraphBuilder it knows which values are constants, simplifies each
// node as it comes, and in the end keeps only the nodes that are needed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "onnx/symbols.hpp"
#include "onnx/term.hpp"
#include "rondo/graph.hpp"
#include "rondo/runtime.hpp"

namespace rondo::importing {

/// What is known of a value before a run.
struct Facts {
  TensorType type;
  /// Only a constant has one.
  Tensor value{};
  /// For an input, what the host says that it will feed. For a variable, its first value.
  Tensor expected{};
  /// One an axis, each a number or a symbol; see symbols.hpp.
  Integers extents{};
  /// For a short list of i64: its elements, each a number or a symbol.
  Tensor sketch{};
};

/// What all the drafts of one model share.
struct Workshop {
  OpRegistry registry = OpRegistry::builtin();
  /// Computes constants.
  Runtime runtime{{.cpus = 1, .threads = 1, .is_alone = true, .optimizes = false}};
  Symbols symbols{};
  /// What new nodes get.
  std::string name{};
  std::string origin{};
  /// The three counts are held to limits.
  std::size_t call_count = 0;
  std::size_t node_count = 0;
  std::size_t folded_bytes = 0;
};

class Draft {
 public:
  explicit Draft(Workshop& workshop, std::size_t depth = 0);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() = default;

  /// A draft for the body of a node of this one.
  [[nodiscard]] Draft inner() const { return Draft(workshop_, depth_ + 1); }
  [[nodiscard]] std::size_t depth() const noexcept { return depth_; }
  [[nodiscard]] Workshop& workshop() const noexcept { return workshop_; }

  Term input(const std::string& name, const TensorType& type, Tensor expected = {});
  Term constant(Tensor value);
  Term read(const Variable& variable);

  /// Gives the node's first `results`, or simpler terms of equal value. A constant that stands for
  /// an attribute (see AttributeRole::operand) becomes that attribute.
  Terms add(std::string op, const Terms& inputs, Attributes attributes, std::size_t results = 1);

  /// A term of this draft or of one around it, as a term of this one. An outer value that is not a
  /// constant becomes a further input.
  Term adopt(const Term& term);
  /// The outer values that those further inputs stand for, in their order.
  [[nodiscard]] const Terms& captures() const noexcept { return captures_; }

  /// The elements of a term that must be a constant. If they follow from expected inputs, each run
  /// checks them. Gives no tensor if they cannot be known.
  Tensor pin(const Term& term);

  /// The graph of all the inputs, and of what the outputs and the assertions need. It takes the
  /// constants' memory, so nothing may be added afterwards.
  Graph finish(const Terms& outputs, const Group& devices, const Placement& placement,
               bool per_member = false);

  [[nodiscard]] const Facts& facts(const Term& term) const;
  [[nodiscard]] const NodeOptions& node(const Term& term) const;

 private:
  struct Step {
    NodeOptions node;
    std::vector<Facts> results;
  };

  Term add_source(NodeOptions node, Facts facts);
  Terms append(NodeOptions node, const NodeOptions& typed, std::size_t results);
  [[nodiscard]] std::vector<bool> needed_by(const Terms& terms, bool keeps_effects) const;
  [[nodiscard]] bool is_worth_folding(const Terms& results) const;
  std::optional<Terms> fold(const Terms& results);

  Workshop& workshop_;
  std::size_t depth_;
  /// Has a node for each step, to infer the types. An Input stands in for each constant and Read.
  GraphBuilder typed_;
  /// References to steps stay valid as more are added.
  std::deque<Step> steps_;
  Terms captures_;
  Terms capture_inputs_;
};

/// Runs one of Rondo's ops on the spot.
Tensors compute(Workshop& workshop, NodeOptions node, const Tensors& inputs,
                std::size_t results = 1);

}  // namespace rondo::importing
