#include "support/catch.hpp"
#include "support/graphs.hpp"

namespace rondo {
namespace {

using test::check_error;
using test::integer;
using test::Sketch;
using test::status_of;

const Group& all() {
  static const Group group = Group::of_cpus(3);
  return group;
}

TEST_CASE("a node follows its variable, then its first group, then its first input") {
  Sketch graph(all());
  const Group pair("pair", {cpu(2), cpu(0)});
  const ValueRef alone = graph.constant(cpu(1), integer(1));
  const ValueRef spread = graph.constant(pair, integer(2));
  const auto where = [&](const ValueRef& value) { return to_string(graph.placement(value)); };
  CHECK(where(graph.state("AssignAdd", test::counter("v", cpu(2)), {spread})) == "cpu:2");
  CHECK(where(graph.op("Add", {alone, spread})) == "group \"pair\"");
  CHECK(where(graph.op("Add", {{spread.node, 0, cpu(2)}, alone})) == "cpu:2");
  CHECK(where(graph.op("Neg", {alone})) == "cpu:1");
  CHECK(where(graph.op("Input", {}, {{"dtype", DType::f32}, {"shape", Integers{}}})) == "cpu:0");
}

TEST_CASE("components may differ in shape, and unknown extents pass through") {
  Sketch graph(all());
  const ValueRef rows = graph.constant(cpu(0), Tensor(DType::f32, {7, 2}));
  const auto shards = graph.types(graph.op("Shard", {rows}, {}, all()));
  CHECK(to_string(shards[0]) + to_string(shards[1]) + to_string(shards[2]) ==
        "f32[3,2]f32[2,2]f32[2,2]");
  const ValueRef fed = graph.op("Input", {}, {{"dtype", DType::f32}, {"shape", Integers{-1, 7}}});
  CHECK(to_string(graph.types(graph.op("MatMul", {fed, rows}))[0]) == "f32[?,2]");
  check_error(status_of([&] { graph.op("MatMul", {fed, graph.op("Transpose", {rows})}); }),
              Code::invalid_argument, {"MatMul"});
}

TEST_CASE("a wrong node is refused with its place, and leaves the builder as it was") {
  Sketch graph(all());
  const Group pair("pair", {cpu(0), cpu(1)});
  const ValueRef x = graph.constant(pair, integer(1));
  const ValueRef ragged =
      graph.constants(pair, {Tensor(DType::f32, {256}), Tensor(DType::f32, {128})});
  const auto add = [&](NodeOptions node) {
    node.name = "bad";
    node.origin = "train.yaml:14:5";
    return status_of([&] { graph.add(node); });
  };
  const Code invalid = Code::invalid_argument;
  CHECK(add({.op = "AllReduce", .inputs = {ragged}}).message() ==
        "train.yaml:14:5: AllReduce \"bad\": cpu:0 gives f32[256], cpu:1 gives f32[128]");
  check_error(add({.op = "Negative"}), Code::not_found,
              {"train.yaml:14:5", "Negative", "did you mean \"Neg\""});
  check_error(add({.op = "Neg"}), invalid, {"takes 1 input, not 0"});
  check_error(add({.op = "Neg", .inputs = {{99}}}), Code::not_found);
  check_error(add({.op = "Neg", .inputs = {{x.node, 1}}}), invalid, {"n0:1", "1 result"});
  check_error(add({.op = "Neg", .inputs = {{x.node, 0, cpu(2)}}}), invalid, {"n0@cpu:2"});
  check_error(add({.op = "Neg", .inputs = {x}, .placement = cpu(2)}), invalid, {"n0@cpu:0"});
  check_error(add({.op = "Neg", .inputs = {x}, .placement = cpu(7)}), Code::not_found, {"cpu:7"});
  check_error(add({.op = "AllReduce", .inputs = {x}, .placement = cpu(0)}), invalid, {"group"});
  check_error(add({.op = "AllReduce", .inputs = {x}, .attributes = {{"redcue", "max"}}}), invalid,
              {"redcue", "\"reduce\""});
  check_error(add({.op = "AllReduce", .inputs = {x}, .attributes = {{"reduce", "most"}}}), invalid,
              {"most", "prod"});
  check_error(add({.op = "AllReduce", .inputs = {x}, .attributes = {{"reduce", "Mean"}}}), invalid,
              {"mean", "i64"});
  check_error(add({.op = "Broadcast", .inputs = {x}, .attributes = {{"root", 1.5}}}), invalid,
              {"root", "an integer"});
  check_error(add({.op = "Broadcast", .inputs = {x}, .attributes = {{"root", 2}}}), invalid,
              {"root is 2"});
  check_error(add({.op = "Cast", .inputs = {x}}), invalid, {"\"to\" is missing"});
  check_error(add({.op = "Assign",
                   .inputs = {x},
                   .attributes = {{"variable", test::counter("w", pair)}},
                   .placement = cpu(0)}),
              invalid, {"\"w\"", "group \"pair\""});
  CHECK(graph.op("Neg", {x}).node == 2);
  const ValueRef real = graph.constant(pair, Tensor(DType::f32, {2}));
  check_error(add({.op = "AllReduce", .inputs = {real}, .attributes = {{"reduce", "bit_or"}}}),
              invalid, {"no bit_or of f32"});
}

TEST_CASE("writing to a tensor of a node's options leaves the graph's constant as it was") {
  GraphBuilder builder(all());
  builder.add({.op = "Constant", .attributes = {{"dtype", DType::i64}, {"value", integer(1)}}});
  Tensor given = builder.node(0).attributes.get<Tensor>("value");
  *given.mutable_data() = std::byte{7};
  CHECK(*builder.node(0).attributes.get<Tensor>("value").data() == std::byte{1});
}

TEST_CASE("an op's name is taken in any letter case") {
  OpRegistry registry = OpRegistry::builtin();
  CHECK(registry.find("allreduce")->name == "AllReduce");
  check_error(status_of([&] { registry.add({.name = "ADD"}); }), Code::invalid_argument, {"Add"});
}

}  // namespace
}  // namespace rondo
