// What an op's gradient rule sees of one node, and how it adds that node's backward pass.
//
//   op.gradient = [](GradientContext& node) {  // For y = a * b.
//     for (const std::size_t index : {0, 1}) {
//       const ValueRef product = node.add("Mul", {node.gradient(), node.input(1 - index)});
//       node.give(index, node.sum_like(product, node.input(index)));
//     }
//   };
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/export.h"
#include "rondo/graph.hpp"

namespace rondo {

/// Valid for one call of a rule, on the thread that was given it. A rule is called only if one of
/// its node's results has a gradient and one of its inputs' gradients is wanted. It speaks for one
/// member: Rondo brings each gradient back to the device that its input came from, and sums those
/// of a value that several nodes or members read. An index past the end throws `out_of_range`.
class RONDO_API GradientContext {
 public:
  [[nodiscard]] virtual const Attributes& attributes() const noexcept = 0;
  /// The number of the node's members: 1 on one device.
  [[nodiscard]] virtual std::size_t ranks() const noexcept = 0;

  [[nodiscard]] virtual std::size_t input_count() const noexcept = 0;
  [[nodiscard]] virtual ValueRef input(std::size_t index) const = 0;
  [[nodiscard]] virtual std::size_t result_count() const noexcept = 0;
  [[nodiscard]] virtual ValueRef result(std::size_t index) const = 0;

  /// What each member reads as `value`, in rank order. Shapes may differ, or be partly unknown:
  /// the ops `ExpandLike`, `ReshapeLike` and `SumLike` take one from a value as they run.
  [[nodiscard]] virtual std::vector<TensorType> types(const ValueRef& value) const = 0;

  /// Whether the loss depends on that result.
  [[nodiscard]] virtual bool has_gradient(std::size_t result) const = 0;
  /// The gradient of the loss by that result, with the result's type. It is zeros if there is none.
  [[nodiscard]] virtual ValueRef gradient(std::size_t result) = 0;
  [[nodiscard]] ValueRef gradient() { return gradient(0); }

  /// Whether the gradient by that input is needed. It never is for one that is not a float.
  [[nodiscard]] virtual bool wants(std::size_t input) const = 0;

  /// Adds a node where the rule's node runs, and gives its first result. It is dropped again if no
  /// wanted gradient reads it, so a rule need not ask `wants` first.
  virtual ValueRef add(std::string op, std::vector<ValueRef> inputs, Attributes attributes) = 0;
  ValueRef add(std::string op, std::vector<ValueRef> inputs) {
    return add(std::move(op), std::move(inputs), {});
  }
  /// A scalar with the dtype of `like`, which must be a float.
  [[nodiscard]] virtual ValueRef constant(double value, const ValueRef& like) = 0;
  /// Undoes broadcasting: `value`, summed down to the shape of `like`.
  [[nodiscard]] virtual ValueRef sum_like(const ValueRef& value, const ValueRef& like) = 0;

  /// Adds `value`, which must have that input's type, to the input's gradient. That starts at zero.
  virtual void give(std::size_t input, const ValueRef& value) = 0;

  /// Where the node runs.
  [[nodiscard]] virtual const Placement& placement() const noexcept = 0;

  /// The ops that `add` knows, for a rule that builds a graph to give as an attribute.
  [[nodiscard]] virtual const OpRegistry& registry() const noexcept = 0;

  /// The gradient of an f16 or bf16 value is kept in f32, and rounded for a rule that has not
  /// called this. While it is on, such values count as f32 in all the other calls of this context:
  /// `add` casts them, and computes a result of this node anew in f32, so the op must have that
  /// kernel and draw no random numbers. The rules of the built-in ops turn it on.
  virtual void compute_in_f32(bool is_on) noexcept = 0;

 protected:
  ~GradientContext() = default;
};

}  // namespace rondo
