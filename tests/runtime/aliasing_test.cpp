// The host writes to tensors that it has fed or fetched.

#include <random>

#include "eager/values.hpp"

namespace rondo::test {
namespace {

void overwrite(Tensor tensor) { tensor.mutable_elements<std::int64_t>()[0] = -1; }

Graph reader_of(const Runtime& runtime, const Variable& variable) {
  Sketch sketch(runtime.devices());
  return sketch.finish({sketch.state("Read", variable)});
}

TEST_CASE("writing to a first value, a constant's tensor or an output changes no later run") {
  Runtime runtime({.cpus = 2});
  const Tensor given = integer(5);
  const Variable variable({"v", runtime.devices(), DType::i64, {Shape{}}, {given}});
  Sketch sketch(runtime.devices());
  const ValueRef fixed = sketch.constant(runtime.devices(), given);
  const Graph graph = sketch.finish({sketch.state("Read", variable), fixed,
                                     sketch.op("Reshape", {fixed}, {{"shape", Integers{1}}})});
  overwrite(given);
  overwrite(graph.node(fixed.node).attributes.get<Tensor>("value"));
  for (int round = 0; round < 2; ++round) {
    for (const auto& output : Outputs(runtime.run(graph).get())) {
      for (const Component& part : output) {
        CHECK(part.tensor.elements<std::int64_t>()[0] == 5);
        overwrite(part.tensor);
      }
    }
  }
}

TEST_CASE("a value that was sent keeps what it was fed") {
  Runtime runtime({.cpus = 2});
  const Tensor fed = integer(5);
  runtime.run(sender(runtime.devices(), 1), {fed}).get();
  overwrite(fed);
  CHECK(integer_of(runtime.run(receiver(runtime.devices()))) == 5);
}

TEST_CASE("a variable gives back the memory that it was assigned from") {
  Runtime runtime({.cpus = 1});
  const Variable variable = counter("v", cpu(0));
  Sketch sketch(runtime.devices());
  sketch.state("Assign", variable, {fed_integer(sketch, 0)});
  std::int64_t own = 5;
  bool is_released = false;
  std::vector<Tensor> feeds{Tensor::borrow(&own, DType::i64, {}, [&] { is_released = true; })};
  runtime.run(sketch.finish(), std::move(feeds)).get();
  CHECK(is_released);
  own = -1;
  CHECK(integer_of(runtime.run(reader_of(runtime, variable))) == 5);
}

TEST_CASE("no mix of calls lets the host's writes into a variable") {
  std::mt19937 random(GENERATE(1, 2, 3));
  Runtime runtime({.cpus = 2});
  const Variable variable = counter("v", runtime.devices());
  const auto writer = [&](const char* op) {
    Sketch sketch(runtime.devices());
    const ValueRef fed = fed_integer(sketch, 0);
    const ValueRef same = sketch.op("Neg", {sketch.op("Neg", {fed})});
    const ValueRef given = random() % 2 == 0 ? fed : same;
    return sketch.finish({sketch.state(op, variable, {given}), given});
  };
  std::int64_t expected = 0;
  for (std::int64_t step = 1; step <= 100; ++step) {
    const Tensor fed = integer(step);
    const bool adds = random() % 2 == 0;
    expected = step + (adds ? expected : 0);
    if (random() % 2 == 0) {
      for (const auto& output :
           Outputs(runtime.run(writer(adds ? "AssignAdd" : "Assign"), {fed}).get()))
        overwrite(output[0].tensor);
    } else {
      const Value value = runtime.value(fed);
      const Value result = adds ? assign_add(variable, value) : assign(variable, value);
      overwrite(value.get());
      if (random() % 2 == 0) overwrite(result.get(1));
    }
    overwrite(fed);
    REQUIRE(firsts_of<std::int64_t>(runtime.run(reader_of(runtime, variable)).get()[0]) ==
            std::vector(2, expected));
  }
}

}  // namespace
}  // namespace rondo::test
