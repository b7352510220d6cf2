// How values get onto devices: one tensor a member, Pack, and the host's own memory.

#include <array>
#include <atomic>
#include <numeric>

#include "partners.hpp"

namespace rondo::test {
namespace {

using Numbers = std::vector<std::int64_t>;

const Group pair("pair", {cpu(2), cpu(0)});

Tensor row(const Numbers& numbers) {
  return Tensor::of<std::int64_t>({std::ssize(numbers)}, numbers);
}

ValueRef rows(Sketch& sketch, const Placement& placement, bool per_member) {
  return sketch.op("Input", {},
                   {{"dtype", DType::i64}, {"shape", Integers{-1}}, {"per_member", per_member}},
                   placement);
}

Tensor lent(const Numbers& numbers, std::atomic<int>& releases) {
  return Tensor::borrow(numbers.data(), DType::i64, {std::ssize(numbers)}, [&] { ++releases; });
}

TEST_CASE("a per_member Input is fed one tensor a member, in rank order, among the other feeds") {
  Runtime runtime({.cpus = 3});
  Sketch sketch(runtime.devices());
  const ValueRef shared = rows(sketch, pair, false);
  const ValueRef own = rows(sketch, pair, true);
  const ValueRef alone = rows(sketch, cpu(1), true);
  const ValueRef sum = sketch.op("Add", {sketch.op("Mul", {own, shared}), alone});
  const Graph graph = sketch.finish({sum, sketch.op("AllGather", {sum})});

  const Outputs outputs = runtime.run(graph, {row({10}), row({1, 2}), row({3}), row({5})}).get();
  CHECK((outputs[0].at(0).device == cpu(2)));
  CHECK(values_of<std::int64_t>(outputs[0][0].tensor) == Numbers{15, 25});
  CHECK(values_of<std::int64_t>(outputs[1][1].tensor) == Numbers{15, 25, 35});
  const Outputs swapped = runtime.run(graph, {row({10}), row({3}), row({1, 2}), row({5})}).get();
  CHECK(values_of<std::int64_t>(swapped[1][0].tensor) == Numbers{35, 15, 25});

  const Tensor one = row({1});
  check_error(runtime.run(graph, {one, one}).wait(), Code::invalid_argument,
              {"Input \"n1\"", "not fed"});
  check_error(runtime.run(graph, {one, one, one, one, one}).wait(), Code::invalid_argument,
              {"take 4 tensors", "fed 5"});
  check_error(runtime.run(graph, {one, one, Tensor::scalar(1.F), one}).wait(),
              Code::invalid_argument, {"Input \"n1\" on cpu:0", "f32[]"});
}

TEST_CASE("Pack gives each member the input of its rank, from wherever that is") {
  Runtime runtime({.cpus = 3});
  Sketch sketch(runtime.devices());
  const ValueRef far = sketch.constant(cpu(1), row({1, 2}));
  const ValueRef spread = sketch.constants(pair, {row({3}), row({4, 5, 6})});
  const ValueRef packed = sketch.op("Pack", {far, {spread.node, 0, cpu(2)}}, {}, pair);
  CHECK(to_string(sketch.types(packed)[1]) == "i64[1]");
  const ValueRef mixed = sketch.op("Pack", {far, spread}, {}, pair);
  const Outputs outputs =
      runtime
          .run(sketch.finish({sketch.op("AllGather", {packed}), sketch.op("AllGather", {mixed})}))
          .get();
  CHECK(values_of<std::int64_t>(outputs[0][1].tensor) == Numbers{1, 2, 3});
  CHECK(values_of<std::int64_t>(outputs[1][0].tensor) == Numbers{1, 2, 4, 5, 6});
}

TEST_CASE("Pack needs a group, one input a member, and one dtype") {
  Sketch sketch(Group::of_cpus(3));
  const ValueRef whole = sketch.constant(cpu(0), integer(1));
  const ValueRef real = sketch.constant(cpu(0), Tensor::scalar(1.F));
  const auto check_refused = [&](const std::vector<ValueRef>& inputs, const Placement& placement,
                                 std::string_view words) {
    check_error(status_of([&] { sketch.op("Pack", inputs, {}, placement); }),
                Code::invalid_argument, {"Pack", words});
  };
  check_refused({whole}, cpu(0), "must run on a group");
  check_refused({whole}, pair, "has 1 for 2 members");
  check_refused({whole, whole, whole}, pair, "has 3 for 2 members");
  check_refused({whole, real}, pair, "i64[] and f32[]");
}

TEST_CASE("borrowed memory is read in place, never written, and let go before the run settles") {
  // The longer rows take the collectives' long path.
  Numbers first(GENERATE(3, 100'000));
  std::iota(first.begin(), first.end(), 1);
  const Numbers second(first.rbegin(), first.rend());
  const std::array before{first, second};
  const std::string op = GENERATE("Neg", "AllReduce", "Broadcast", "Shift");
  std::array<const std::byte*, 2> seen{};
  std::atomic<int> releases = 0;
  Runtime runtime({.cpus = 3});
  Sketch sketch(runtime.devices(), with_probe([&](KernelContext& context) {
                  seen[context.rank()] = context.input(0).data();
                }));
  const ValueRef changed = sketch.op(op, {sketch.op("Probe", {rows(sketch, pair, true)})});
  const Graph graph = sketch.finish({sketch.op("Neg", {changed})});
  const auto run = runtime.run(graph, {lent(first, releases), lent(second, releases)});
  const Outputs& got = run.get();
  CHECK(releases == 2);
  CHECK((seen[1] == reinterpret_cast<const std::byte*>(second.data())));
  CHECK((first == before[0] && second == before[1]));
  const Outputs wanted = runtime.run(graph, {row(before[0]), row(before[1])}).get();
  for (std::size_t rank = 0; rank < 2; ++rank) {
    CHECK((values_of<std::int64_t>(got[0][rank].tensor) ==
           values_of<std::int64_t>(wanted[0][rank].tensor)));
  }
}

TEST_CASE("borrowed memory is let go when a run fails, or is refused") {
  const Numbers zero{0};
  std::atomic<int> releases = 0;
  Runtime runtime({.cpus = 3});
  Sketch sketch(runtime.devices());
  const ValueRef fed = rows(sketch, pair, false);
  const Graph graph = sketch.finish({fed, sketch.op("AllReduce", {sketch.op("Div", {fed, fed})})});
  const auto failed = runtime.run(graph, {lent(zero, releases)});
  check_error(failed.wait(), Code::invalid_argument, {"Div"});
  CHECK(releases == 1);
  const auto refused = runtime.run(graph, {lent(zero, releases), row({1})});
  check_error(refused.wait(), Code::invalid_argument, {"fed 2"});
  CHECK(releases == 2);
}

TEST_CASE("an output or a variable keeps borrowed memory, and an update leaves that alone") {
  const Numbers numbers{1, 2};
  std::atomic<int> releases = 0;
  Runtime runtime({.cpus = 1, .threads = 1});
  const Variable variable({"v", cpu(0), DType::i64, {Shape{2}}, {}});
  Sketch assign(runtime.devices());
  assign.state("Assign", variable, {rows(assign, cpu(0), false)});
  runtime.run(assign.finish(), {lent(numbers, releases)}).get();
  Sketch add(runtime.devices());
  const Graph update = add.finish({add.state("AssignAdd", variable, {rows(add, cpu(0), false)})});
  const Outputs sum = runtime.run(update, {row({10, 20})}).get();
  CHECK(values_of<std::int64_t>(sum[0][0].tensor) == Numbers{11, 22});
  CHECK(numbers == Numbers{1, 2});
  CHECK(releases == 1);

  Sketch pass(runtime.devices());
  const Graph identity = pass.finish({pass.op("Identity", {rows(pass, cpu(0), false)})});
  const auto run = runtime.run(identity, {lent(numbers, releases)});
  CHECK(run.get()[0][0].tensor.elements<std::int64_t>().data() == numbers.data());
  CHECK(releases == 1);
}

TEST_CASE("memory that cannot hold a tensor is refused, and stays the caller's") {
  const Numbers numbers{1, 2};
  int releases = 0;
  const auto borrow = [&](const void* data, const Shape& shape) {
    return status_of([&] { Tensor::borrow(data, DType::i64, shape, [&] { ++releases; }); });
  };
  check_error(borrow(nullptr, {2}), Code::invalid_argument, {"null"});
  check_error(borrow(reinterpret_cast<const char*>(numbers.data()) + 4, {1}),
              Code::invalid_argument, {"aligned to 8"});
  check_error(borrow(numbers.data(), {unknown_extent}), Code::invalid_argument, {"shape"});
  CHECK(releases == 0);
  CHECK(borrow(nullptr, {0}).ok());
  CHECK(releases == 1);
}

}  // namespace
}  // namespace rondo::test
