// Building the body that computes the gradients of another.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "rondo/gradient.hpp"

namespace rondo::ops {

/// A backward body starts as a copy of the forward body, with the same Inputs, and so computes that
/// again.
class BackwardBody {
 public:
  /// For the body that the node has as that attribute. Throws `unimplemented` if running it again
  /// could give other values, or repeat an effect.
  BackwardBody(const GradientContext& node, std::string attribute);

  /// One of the Inputs of the forward body.
  [[nodiscard]] ValueRef input(std::size_t index) const { return inputs_[index]; }

  ValueRef add_input(const TensorType& type);
  ValueRef add(std::string op, std::vector<ValueRef> inputs, Attributes attributes = {});

  /// Says what the gradient by that output of the forward body is.
  void set_gradient(std::size_t output, const ValueRef& gradient);
  /// The gradients that follow from those, by some of the forward body's inputs.
  std::vector<ValueRef> gradients_by(std::span<const std::size_t> inputs);

  [[nodiscard]] Graph finish(std::span<const ValueRef> outputs) &&;

 private:
  std::string attribute_;
  GraphBuilder builder_;
  std::vector<ValueRef> inputs_;
  std::vector<ValueRef> outputs_;
  /// The sum of each output times its gradient, which has the gradients that are wanted.
  ValueRef total_;
};

/// By input of the body: whether a gradient could pass to it from the outputs that are marked.
std::vector<bool> inputs_reached(const Graph& body, const std::vector<bool>& outputs);

}  // namespace rondo::ops
