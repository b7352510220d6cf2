// What a runtime knows of the copies of a group's variable.

#include <thread>

#include "eager/values.hpp"

namespace rondo::test {
namespace {

Variable declared(const Group& group, VariableCopies copies) {
  return Variable({.name = "w",
                   .placement = group,
                   .shapes = {Shape{}},
                   .values = {Tensor::scalar(1.F)},
                   .copies = copies});
}

Value rank_as_float(Runtime& runtime) {
  return cast(replica_id(runtime, runtime.devices()), DType::f32);
}

TEST_CASE("a replicated variable takes only updates that are provably equal") {
  Runtime runtime({.cpus = 2});
  const Variable weights = declared(runtime.devices(), VariableCopies::replicated);
  const Value own = rank_as_float(runtime) * read(runtime, weights);
  check_error(status_of([&] { assign_sub(weights, 0.5 * own); }), Code::invalid_argument,
              {"replication_test.cpp", "\"w\" is declared replicated", "AllReduce"});
  assign_sub(weights, 0.5 * all_reduce(own));
  CHECK(floats_of(read(runtime, weights), 1) == Floats{0.5});

  Sketch sketch(runtime.devices());
  sketch.state("Assign", weights,
               {sketch.constants(runtime.devices(), {Tensor::scalar(1.F), Tensor::scalar(2.F)})});
  check_error(runtime.run(sketch.finish()).wait(), Code::invalid_argument, {"declared replicated"});
  CHECK(floats_of(read(runtime, weights), 1) == Floats{0.5});
}

TEST_CASE("a replicated variable must start equal") {
  check_error(status_of([] {
                const Variable variable({.name = "w",
                                         .placement = Group::of_cpus(2),
                                         .dtype = DType::i64,
                                         .shapes = {Shape{}},
                                         .values = {integer(1), integer(2)},
                                         .copies = VariableCopies::replicated});
              }),
              Code::invalid_argument, {"\"w\"", "values differ"});
}

TEST_CASE("an undeclared variable is replicated while its updates are provably equal") {
  Runtime runtime({.cpus = 2});
  Engine& engine = Engine::of(runtime);
  const Variable variable = declared(runtime.devices(), VariableCopies::undeclared);
  CHECK(!engine.is_replicated(declared(runtime.devices(), VariableCopies::per_rank)));
  assign_add(variable, all_reduce(rank_as_float(runtime)));
  CHECK(engine.is_replicated(variable));
  // The copies stay equal, but only by chance.
  assign_add(variable, 0 * rank_as_float(runtime));
  CHECK(!engine.is_replicated(variable));
  assign(variable, broadcast(read(runtime, variable)));
  CHECK(engine.is_replicated(variable));
}

TEST_CASE("unordered runs reach every copy of a replicated variable in one order") {
  Runtime runtime({.cpus = 4});
  const Variable variable = counter("v", runtime.devices());
  const auto keep_running = [&](const char* op, std::int64_t number) {
    Sketch sketch(runtime.devices());
    const ValueRef given = sketch.constant(runtime.devices(), integer(number));
    const Graph graph = sketch.finish({sketch.state(op, variable, {given})});
    std::size_t uneven = 0;
    for (int round = 0; round < 300; ++round) {
      const auto seen =
          firsts_of<std::int64_t>(runtime.run(graph, {}, {.is_ordered = false}).get()[0]);
      uneven += seen != std::vector(4, seen[0]) ? 1 : 0;
    }
    return uneven;
  };
  std::jthread assigner(keep_running, "Assign", 1000);
  std::jthread adder(keep_running, "AssignAdd", 7);
  CHECK(keep_running("AssignAdd", 1) == 0);
}

}  // namespace
}  // namespace rondo::test
