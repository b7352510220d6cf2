#include "support/graphs.hpp"

#include "ops/support.hpp"

namespace rondo::test {

Sketch::Sketch(Group devices, OpRegistry registry)
    : GraphBuilder(std::move(devices), "test", std::move(registry)) {}

ValueRef Sketch::op(std::string op, std::vector<ValueRef> inputs, Attributes attributes,
                    std::optional<Placement> placement, std::vector<ValueRef> after) {
  const ValueRef added = add({.name = "n" + std::to_string(count_),
                              .op = std::move(op),
                              .inputs = std::move(inputs),
                              .attributes = std::move(attributes),
                              .placement = std::move(placement),
                              .after = std::move(after)});
  ++count_;
  return added;
}

ValueRef Sketch::constant(const Placement& placement, const Tensor& value) {
  return op("Constant", {}, {{"dtype", value.dtype()}, {"value", value}}, placement);
}

ValueRef Sketch::constants(const Group& group, const Tensors& values) {
  return op("Constant", {}, {{"dtype", values[0].dtype()}, {"values", values}}, group);
}

ValueRef Sketch::state(std::string op, const Variable& variable, std::vector<ValueRef> inputs) {
  return this->op(std::move(op), std::move(inputs), {{"variable", variable}});
}

Graph Sketch::finish(const std::vector<ValueRef>& outputs) {
  for (const ValueRef& value : outputs) output(value);
  return std::move(*this).build();
}

OpRegistry with_probe(Kernel kernel) {
  OpRegistry registry = OpRegistry::builtin();
  const Kernel probe = [kernel = std::move(kernel)](KernelContext& context) {
    kernel(context);
    context.set_result(0, context.input(0));
  };
  registry.add({.name = "Probe",
                .min_inputs = 1,
                .max_inputs = 1,
                .kernels = {ops::cpu_kernel(ops::every_dtype(), probe)}});
  return registry;
}

Tensor integer(std::int64_t value) { return Tensor::scalar(value); }

Variable counter(std::string name, const Placement& placement, std::int64_t value) {
  return Variable({std::move(name), placement, DType::i64, {Shape{}}, {integer(value)}});
}

}  // namespace rondo::test
