// Building graphs in few words, with test ops beside the built-in ones.
#pragma once

#include <string>
#include <vector>

#include "rondo/runtime.hpp"

namespace rondo::test {

/// Names its nodes n0, n1 and so on, unless told a name.
class Sketch : public GraphBuilder {
 public:
  explicit Sketch(Group devices, OpRegistry registry = OpRegistry::builtin());

  ValueRef op(std::string op, std::vector<ValueRef> inputs, Attributes attributes = {},
              std::optional<Placement> placement = {}, std::vector<ValueRef> after = {});
  ValueRef constant(const Placement& placement, const Tensor& value);
  ValueRef constants(const Group& group, const Tensors& values);
  ValueRef state(std::string op, const Variable& variable, std::vector<ValueRef> inputs = {});

  Graph finish(const std::vector<ValueRef>& outputs = {});

 private:
  int count_ = 0;
};

/// The built-in ops, and one called Probe that calls `kernel` and then passes its input on.
OpRegistry with_probe(Kernel kernel);

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  return {tensor.elements<T>().begin(), tensor.elements<T>().end()};
}

/// The first element of each component.
template <class T>
std::vector<T> firsts_of(const std::vector<Component>& output) {
  std::vector<T> firsts;
  firsts.reserve(output.size());
  for (const Component& component : output) firsts.push_back(component.tensor.elements<T>()[0]);
  return firsts;
}

/// An i64 scalar.
Tensor integer(std::int64_t value);
/// An i64 scalar variable.
Variable counter(std::string name, const Placement& placement, std::int64_t value = 0);

}  // namespace rondo::test
