// The ops that the rendezvous carries out. Their rules check one member; core/collective.hpp checks
// the members against each other.

#include <algorithm>
#include <utility>

#include "core/collective.hpp"
#include "core/fail.hpp"
#include "core/split.hpp"
#include "ops/collective_gradients.hpp"
#include "ops/derivative.hpp"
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
  check_reduce(chosen<Reduce>(node.attributes, "reduce", reduce_names), dtype);
  return {dtype};
}

void read_timeout(const Attributes& attributes, CollectiveCall& call) {
  const auto* seconds = attributes.find<double>("timeout");
  if (seconds == nullptr) return;
  if (!(*seconds > 0)) refuse("timeout must be a number of seconds above 0, not {}", *seconds);
  call.timeout = to_duration(*seconds);
}

void read_shared_key(const Attributes& attributes, CollectiveCall& call) {
  if (const auto* key = attributes.find<std::string>("key")) call.key = *key;
  if (const auto* group = attributes.find<Group>("group")) call.group = *group;
  if (call.key.has_value() != call.group.has_value()) {
    refuse(
        "it has a {} but no {}; give both to join a shared instance, or neither to meet its own "
        "members",
        call.key ? "key" : "group", call.key ? "group" : "key");
  }
}

// Completes the definition of a collective, whose own `collective` reads only what is particular
// to it.
OpDefinition among_group(CollectiveKind kind, OpDefinition op) {
  op.name = name_of(kind);
  op.min_inputs = 1;
  op.max_inputs = std::max<std::size_t>(op.max_inputs, 1);
  op.attributes.push_back(omissible("group", AttributeKind::group));
  op.attributes.push_back(omissible("key", AttributeKind::text));
  op.attributes.push_back(
      with_role(omissible("timeout", AttributeKind::number), AttributeRole::local));
  op.collective = [kind, particular = op.collective](const Attributes& attributes,
                                                     CollectiveCall& call) {
    call.kind = kind;
    read_shared_key(attributes, call);
    read_timeout(attributes, call);
    if (particular) particular(attributes, call);
  };
  return op;
}

// Makes `op` a send or a receive, whose other end is the attribute `peer`.
OpDefinition between_two(CollectiveKind kind, const std::string& peer, OpDefinition op) {
  op.name = name_of(kind);
  op.attributes.insert(op.attributes.begin(), {required(peer, AttributeKind::device),
                                               required("key", AttributeKind::text)});
  op.attributes.push_back(
      with_role(omissible("timeout", AttributeKind::number), AttributeRole::local));
  op.collective = [kind, peer, particular = op.collective](const Attributes& attributes,
                                                           CollectiveCall& call) {
    call.kind = kind;
    call.key = attributes.get<std::string>("key");
    call.peer = attributes.get<Device>(peer);
    read_timeout(attributes, call);
    if (particular) particular(attributes, call);
  };
  return op;
}

void read_reduce(const Attributes& attributes, CollectiveCall& call) {
  call.reduce = chosen<Reduce>(attributes, "reduce", reduce_names);
}

// The shape of the first input, with as many rows as the members turn out to bring.
Shape with_unknown_rows(CollectiveKind kind, const Inference& node) {
  check_inputs(kind, node.inputs[0], node.inputs.size() > 1 ? &node.inputs[1] : nullptr,
               node.ranks);
  Shape shape = node.inputs[0].shape;
  shape[0] = unknown_extent;
  return shape;
}

OpDefinition all_reduce() {
  return {.summary = "Gives every member the reduction of all members' inputs.",
          .attributes = {choice("reduce", reduce_names), choice("algorithm", algorithm_names)},
          .dtype_rule = reducible_dtype,
          .gradient = all_reduce_gradient,
          .collective = [](const Attributes& attributes, CollectiveCall& call) {
            read_reduce(attributes, call);
            call.algorithm = chosen<AlgorithmChoice>(attributes, "algorithm", algorithm_names);
          }};
}

DTypes broadcast_dtype(const Inference& node) {
  check_root(node.attributes.get<std::int64_t>("root"), node.ranks);
  return {node.inputs[0].dtype};
}

OpDefinition broadcast() {
  return {.summary = "Gives every member the input of the member whose rank is root.",
          .attributes = {defaulted("root", std::int64_t{0})},
          .dtype_rule = broadcast_dtype,
          .gradient = broadcast_gradient,
          .collective = [](const Attributes& attributes, CollectiveCall& call) {
            call.root = attributes.get<std::int64_t>("root");
          }};
}

OpDefinition all_gather() {
  return {.summary = "Gives every member all the inputs, joined along axis 0 in rank order.",
          .shape_rule =
              [](const Inference& node, std::span<TensorType> results) {
                results[0].shape = with_unknown_rows(CollectiveKind::all_gather, node);
              },
          .gradient = all_gather_gradient};
}

void reduce_scatter_shape(const Inference& node, std::span<TensorType> results) {
  results[0].shape = with_unknown_rows(CollectiveKind::reduce_scatter, node);
  const std::int64_t rows = node.inputs[0].shape[0];
  if (rows != unknown_extent) results[0].shape[0] = part_of(rows, node.ranks, node.rank).count;
}

OpDefinition reduce_scatter() {
  return {
      .summary = "Gives each member its part, along axis 0, of the reduction of all the inputs.",
      .attributes = {choice("reduce", reduce_names)},
      .dtype_rule = reducible_dtype,
      .shape_rule = reduce_scatter_shape,
      .gradient = reduce_scatter_gradient,
      .collective = read_reduce};
}

DTypes all_to_all_dtypes(const Inference& node) {
  if (node.inputs.size() > 1 && node.inputs[1].dtype != DType::i64) {
    refuse("its lengths must be i64, not {}", name_of(node.inputs[1].dtype));
  }
  return {node.inputs[0].dtype, DType::i64};
}

OpDefinition all_to_all() {
  return {.summary =
              "Gives each member its part of every input, joined along axis 0, and their lengths.",
          .max_inputs = 2,
          .dtype_rule = all_to_all_dtypes,
          .shape_rule =
              [](const Inference& node, std::span<TensorType> results) {
                results[0].shape = with_unknown_rows(CollectiveKind::all_to_all, node);
                results[1].shape = {static_cast<std::int64_t>(node.ranks)};
              },
          .gradient = all_to_all_gradient};
}

OpDefinition shift() {
  return {.summary = "Gives each member the input of the member whose rank is offset less.",
          .attributes = {defaulted("offset", std::int64_t{1}), defaulted("wrap", true)},
          .gradient = shift_gradient,
          .collective = [](const Attributes& attributes, CollectiveCall& call) {
            call.offset = attributes.get<std::int64_t>("offset");
            call.wrap = attributes.get<bool>("wrap");
          }};
}

OpDefinition barrier() {
  return {.summary = "Gives each member its own input, once all have arrived.",
          .gradient = pass_gradient_on};
}

OpDefinition send() {
  return {.summary = "Sends its input to a Recv on another device, and passes it on.",
          .min_inputs = 1,
          .max_inputs = 1,
          .attributes = {defaulted("capacity", std::int64_t{64})},
          .gradient = pass_gradient_on,
          .collective = [](const Attributes& attributes, CollectiveCall& call) {
            call.capacity = attributes.get<std::int64_t>("capacity");
            if (call.capacity < 0) refuse("capacity must be 0 or more, not {}", call.capacity);
          }};
}

OpDefinition receive() {
  return {.summary = "Gives what a Send on another device has sent; an extent of -1 takes any.",
          .attributes = {required("dtype", AttributeKind::dtype),
                         required("shape", AttributeKind::integers)},
          .dtype_rule = dtype_from_attribute,
          .shape_rule = shape_from_attribute};
}

}  // namespace

void add_collective_ops(OpRegistry& registry) {
  registry.add(among_group(CollectiveKind::all_reduce, all_reduce()));
  registry.add(among_group(CollectiveKind::broadcast, broadcast()));
  registry.add(among_group(CollectiveKind::all_gather, all_gather()));
  registry.add(among_group(CollectiveKind::reduce_scatter, reduce_scatter()));
  registry.add(among_group(CollectiveKind::all_to_all, all_to_all()));
  registry.add(among_group(CollectiveKind::shift, shift()));
  registry.add(among_group(CollectiveKind::barrier, barrier()));
  registry.add(between_two(CollectiveKind::send, "to", send()));
  registry.add(between_two(CollectiveKind::receive, "from", receive()));
}

}  // namespace rondo::ops
