// The ops that the rendezvous carries out. Their rules check one member; core/collective.hpp checks
// the members against each other.

#include <algorithm>
#include <utility>

#include "core/collective.hpp"
#include "core/fail.hpp"
#include "ops/families.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

// An attribute that is one of an enumeration's names, and by default the first.
AttributeSchema choice(std::string name, std::span<const std::string_view> names) {
  AttributeSchema schema = defaulted(std::move(name), std::string(names[0]));
  schema.choices.assign(names.begin(), names.end());
  return schema;
}

template <class Enumeration>
Enumeration chosen(const Attributes& attributes, std::string_view name,
                   std::span<const std::string_view> names) {
  return static_cast<Enumeration>(std::ranges::find(names, attributes.get<std::string>(name)) -
                                  names.begin());
}

DTypes reducible_dtype(const Inference& node) {
  const DType dtype = node.inputs[0].dtype;
  const auto reduce = chosen<Reduce>(node.attributes, "reduce", reduce_names);
  if (reduce == Reduce::mean && !is_float(dtype)) {
    refuse("the mean of {} would have to be rounded; use Cast to get a float dtype",
           name_of(dtype));
  }
  if (dtype == DType::boolean && reduce != Reduce::min && reduce != Reduce::max) {
    refuse("there is no {} of bool; min is \"and\", and max is \"or\"",
           node.attributes.get<std::string>("reduce"));
  }
  return {dtype};
}

OpDefinition all_reduce() {
  return {.name = "AllReduce",
          .summary = "Gives every member the reduction of all members' inputs.",
          .min_inputs = 1,
          .max_inputs = 1,
          .attributes = {choice("reduce", reduce_names), choice("algorithm", algorithm_names)},
          .dtype_rule = reducible_dtype,
          .collective = [](const Attributes& attributes, CollectiveCall& call) {
            call.kind = CollectiveKind::all_reduce;
            call.reduce = chosen<Reduce>(attributes, "reduce", reduce_names);
            call.algorithm = chosen<AlgorithmChoice>(attributes, "algorithm", algorithm_names);
          }};
}

OpDefinition broadcast() {
  return {.name = "Broadcast",
          .summary = "Gives every member the input of the member whose rank is root.",
          .min_inputs = 1,
          .max_inputs = 1,
          .attributes = {defaulted("root", std::int64_t{0})},
          .dtype_rule = [](const Inference& node) -> DTypes {
            const auto root = node.attributes.get<std::int64_t>("root");
            if (root < 0 || std::cmp_greater_equal(root, node.ranks)) {
              refuse("root is {}, but the group's ranks go from 0 to {}", root, node.ranks - 1);
            }
            return {node.inputs[0].dtype};
          },
          .collective =
              [](const Attributes& attributes, CollectiveCall& call) {
                call.kind = CollectiveKind::broadcast;
                call.root = attributes.get<std::int64_t>("root");
              }};
}

}  // namespace

void add_collective_ops(OpRegistry& registry) {
  registry.add(all_reduce());
  registry.add(broadcast());
}

}  // namespace rondo::ops
