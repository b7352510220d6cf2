// If, which runs one of two bodies.
#include <array>
#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "op/body_call.hpp"
#include "ops/control/backward_body.hpp"
#include "ops/control/body_types.hpp"
#include "ops/families.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

constexpr std::array<const char*, 2> branch_names{"then_branch", "else_branch"};

DTypes if_dtypes(const Inference& node) {
  check_one_element({node.inputs[0].dtype, {}}, DType::boolean, "the condition");
  for (const char* name : branch_names)
    check_input_dtypes(node.attributes.get<Graph>(name), name, node.inputs.subspan(1));
  const auto first = output_types(node.attributes.get<Graph>(branch_names[0]));
  const auto second = output_types(node.attributes.get<Graph>(branch_names[1]));
  if (first.size() != second.size()) {
    refuse("its then_branch has {}, but its else_branch has {}", counted(first.size(), "output"),
           second.size());
  }
  DTypes dtypes;
  for (std::size_t index = 0; index < first.size(); ++index) {
    if (first[index].dtype != second[index].dtype) {
      refuse("output {} is {} in its then_branch, but {} in its else_branch; use Cast", index,
             to_string(first[index]), to_string(second[index]));
    }
    dtypes.push_back(first[index].dtype);
  }
  return dtypes;
}

// The condition may be there to keep a branch from shapes that it would refuse.
void if_shapes(const Inference& node, std::span<TensorType> results) {
  check_one_element(node.inputs[0], DType::boolean, "the condition");
  std::optional<Status> failure;
  bool has_shapes = false;
  for (const char* name : branch_names) {
    const auto& branch = node.attributes.get<Graph>(name);
    check_input_shapes(branch, name, node.inputs.subspan(1));
    try {
      const std::vector<TensorType> given = output_types(branch, node.inputs.subspan(1));
      for (std::size_t index = 0; index < results.size(); ++index) {
        Shape& shape = results[index].shape;
        shape = has_shapes ? either_shape(shape, given[index].shape) : given[index].shape;
      }
      has_shapes = true;
    } catch (const Error& error) {
      if (failure) {
        fail(failure->code(), "neither branch takes these inputs: in {}: {}; in {}: {}",
             branch_names[0], failure->message(), name, error.status().message());
      }
      failure = error.status();
    }
  }
}

void give_branch_outputs(KernelContext& context, Tensors outputs) {
  for (std::size_t index = 0; index < outputs.size(); ++index)
    context.set_result(index, std::move(outputs[index]));
}

void take_branch(KernelContext& context) {
  BodyCall call{.attribute = branch_names[context.input(0).elements<bool>()[0] ? 0 : 1],
                .rest = give_branch_outputs};
  for (std::size_t index = 1; index < context.input_count(); ++index)
    call.feeds.push_back(context.input(index));
  BuiltinContext::of(context).call_body(std::move(call));
}

Shape shape_in_either_branch(const GradientContext& node, std::size_t result) {
  const auto shape_in = [&](const char* name) {
    return output_types(node.attributes().get<Graph>(name))[result].shape;
  };
  return either_shape(shape_in(branch_names[0]), shape_in(branch_names[1]));
}

// The gradient is another If, whose branches also take the results' gradients.
void if_gradient(GradientContext& node) {
  node.compute_in_f32(false);
  std::vector<ValueRef> inputs;
  std::vector<std::size_t> varied;
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    inputs.push_back(node.input(index));
    if (node.wants(index)) varied.push_back(index - 1);
  }
  std::vector<std::size_t> with_gradients;
  for (std::size_t result = 0; result < node.result_count(); ++result) {
    if (!node.has_gradient(result)) continue;
    with_gradients.push_back(result);
    inputs.push_back(node.gradient(result));
  }
  Attributes branches;
  for (const char* name : branch_names) {
    BackwardBody backward(node, name);
    const std::vector<TensorType> types = output_types(node.attributes().get<Graph>(name));
    for (const std::size_t result : with_gradients) {
      const TensorType type{types[result].dtype, shape_in_either_branch(node, result)};
      backward.set_gradient(result, backward.add_input(type));
    }
    const std::vector<ValueRef> gradients = backward.gradients_by(varied);
    branches.set(name, std::move(backward).finish(gradients));
  }
  const ValueRef gradients = node.add("If", std::move(inputs), std::move(branches));
  for (std::size_t place = 0; place < varied.size(); ++place)
    node.give(varied[place] + 1, {gradients.node, place});
}

}  // namespace

void add_if_op(OpRegistry& registry) {
  registry.add({
      .name = "If",
      .summary = "The outputs of the branch that the first input picks, which is fed the others.",
      .min_inputs = 1,
      .max_inputs = OpDefinition::any_number,
      .attributes = {required(branch_names[0], AttributeKind::graph),
                     required(branch_names[1], AttributeKind::graph)},
      .dtype_rule = if_dtypes,
      .shape_rule = if_shapes,
      .gradient = if_gradient,
      .kernels = kernels_everywhere(every_dtype(), take_branch),
      .hooks = with_hooks({.host_inputs = 1}),
  });
}

}  // namespace rondo::ops
