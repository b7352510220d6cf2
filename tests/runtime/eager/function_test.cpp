#include <algorithm>
#include <random>

#include "core/same_bits.hpp"
#include "rondo/graph_file.hpp"
#include "runtime/eager/values.hpp"

namespace rondo::test {
namespace {

bool have_same_bits(const Value& one, const Value& other) {
  return one.placement() == other.placement() &&
         std::ranges::equal(one.future().get(), other.future().get(), same_bits);
}

TEST_CASE("a function is traced once for each set of types, in a bounded cache") {
  Runtime runtime({.cpus = 2});
  std::size_t traces = 0;
  const Value offset = floats(runtime, {10});
  const auto step = runtime.function([&](const Value& x, const Value& y) {
    ++traces;
    return x * y + offset;
  });
  const auto call = [&](std::size_t count, Device device = {}) {
    const Value x = floats(runtime, Floats(count, 3), device);
    CHECK(floats_of(step(x, x + 1)) == Floats(count, 22));
    return traces;
  };
  CHECK(call(1) == 1);
  CHECK(call(1) == 1);
  CHECK(call(1, cpu(1)) == 2);
  for (std::size_t count = 2; count <= Function::max_traces; ++count) {
    call(count);
    CHECK(call(1) == count + 1);
  }
  CHECK(call(1, cpu(1)) == Function::max_traces + 2);
}

TEST_CASE("a function takes and gives any number of values, and keeps variables in order") {
  Runtime runtime({.cpus = 1});
  const Variable count = counter("count", cpu(0));
  const Value one = runtime.value(integer(1));
  const auto bump = runtime.function([&] { assign_add(count, one); });
  const auto reversed = runtime.function([&](Values all) {
    std::ranges::reverse(all);
    all.push_back(read(runtime, count));
    return all;
  });
  bump();
  assign(count, read(runtime, count) * 10);
  bump();
  const Values results = reversed(one, one + one);
  REQUIRE(results.size() == 3);
  for (std::size_t index = 0; index < 3; ++index)
    CHECK(results[index].get().elements<std::int64_t>()[0] == std::array{2, 1, 11}[index]);
}

// A seeded run of ops that keep the shape [6, 6].
Value random_program(unsigned seed, const Value& x, const Value& weight) {
  std::mt19937 random(seed);
  Values made{x, matmul(x, weight)};
  for (int step = 0; step < 12; ++step) {
    const Value a = made[random() % made.size()];
    const Value b = made.back();
    const std::array<std::function<Value()>, 8> choices{
        [&] { return tanh(matmul(a, b)); },
        [&] { return a * b + 0.3; },
        [&] { return all_reduce(b, Reduce::mean) - a; },
        [&] { return all_gather(reduce_scatter(a + b)); },
        [&] { return broadcast(a, 2) * b; },
        [&] { return shift(b) + softmax(a); },
        [&] { return all_to_all(a - b)[0]; },
        [&] { return b / (1 + reduce_sum(abs(a), {0})); }};
    made.push_back(choices[random() % choices.size()]());
  }
  return made.back();
}

TEST_CASE("a function with collectives replays on the parallel device, to eager's bits") {
  Runtime runtime({.cpus = 3});
  const Value weight = random_normal(runtime, {6, 6});
  ParallelDevice parallel(runtime.devices());
  const Scope scope(parallel);
  for (unsigned seed = 0; seed < 12; ++seed) {
    int traces = 0;
    const auto with_gradient = [&](const Value& x) {
      ++traces;
      Tape tape;
      const Value y = random_program(seed, x, weight);
      return Values{y, tape.gradients(y * y, {x})[0]};
    };
    const auto traced = runtime.function(with_gradient);
    for (int call = 0; call < 2; ++call) {
      const Value x = random_normal(runtime, {6, 6});
      CHECK(std::ranges::equal(traced(x), with_gradient(x), have_same_bits));
    }
    CHECK(traces == 3);
  }
}

TEST_CASE("one function serves parallel devices of any size") {
  Runtime runtime({.cpus = 3});
  const auto sum = runtime.function([](const Value& x) { return all_reduce(x); });
  const Value x = floats(runtime, {1});
  for (const std::size_t ranks : {2, 3, 2}) {
    ParallelDevice parallel(Group::of_cpus(ranks));
    const Scope scope(parallel);
    CHECK(floats_of(sum(x), ranks - 1) == Floats{static_cast<float>(ranks)});
  }
}

TEST_CASE("functions are added by name, nested and removed") {
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {3});
  runtime.add_function("square", runtime.function([](const Value& each) { return each * each; }));
  const auto fourth = runtime.function([&](const Value& each) {
    const Function square = runtime.find_function("square");
    return square(square({each}));
  });
  CHECK(floats_of(fourth(x)[0]) == Floats{81});
  check_error(status_of([&] { runtime.add_function("square", fourth); }), Code::invalid_argument,
              {"already"});
  check_error(status_of([&] { runtime.remove_function("sqare"); }), Code::not_found,
              {"\"square\""});
  runtime.remove_function("square");
  check_error(status_of([&] { return runtime.find_function("square"); }), Code::not_found);
  CHECK(floats_of(fourth(x)[0]) == Floats{81});
  runtime.add_function("square", runtime.function([](const Value& each) { return each + each; }));
  CHECK(floats_of(fourth(x)[0]) == Floats{12});

  runtime.add_function("endless", runtime.function([&](const Values& all) {
    return runtime.find_function("endless")(all);
  }));
  check_error(status_of([&] { runtime.find_function("endless")({x}); }), Code::resource_exhausted,
              {"nested"});
}

TEST_CASE("a handler around a function sees each op, at every call") {
  Runtime runtime({.cpus = 1});
  const auto step = runtime.function([](const Value& x) { return relu(x - 1); });
  const Value x = floats(runtime, {0, 3});
  step(x);
  std::string notes;
  Witness witness(notes);
  const Scope scope(witness);
  CHECK(floats_of(step(step(x))) == Floats{0, 1});
  CHECK(notes == "Sub Relu Sub Relu ");
}

TEST_CASE("random ops in a function differ from each other, and from call to call") {
  Runtime runtime({.cpus = 1});
  const auto draw = runtime.function(
      [&] { return Values{random_uniform(runtime, {4}), random_uniform(runtime, {4})}; });
  const Values first = draw();
  CHECK_FALSE(have_same_bits(first[0], first[1]));
  CHECK_FALSE(have_same_bits(first[0], draw()[0]));
}

TEST_CASE("a function's graph can be saved, and run with fed inputs") {
  Runtime runtime({.cpus = 2});
  const Value weight = cast(replica_id(runtime, runtime.devices()), DType::f32) + 2;
  const auto step = runtime.function([&](const Value& x) { return all_reduce(x * weight) + 1; });
  const Graph loaded = parse_graph(format_graph(step.graph({floats(runtime, {0, 0})})));
  const Outputs outputs = runtime.run(loaded, {Tensor::of<float>({2}, {1, 10})}).get();
  CHECK(values_of<float>(outputs[0][1].tensor) == Floats{6, 51});
}

TEST_CASE("misuse of a function says what to do, and leaves it usable") {
  std::optional<Runtime> runtime(std::in_place, RuntimeOptions{.cpus = 1});
  Runtime other({.cpus = 1});
  const Value x = floats(*runtime, {1});
  Value leaked;
  bool peeks = true;
  const auto step = runtime->function(
      [&](const Value& each) {
        if (peeks) std::ignore = each.get();
        return leaked = each + 1;
      },
      "step");
  check_error(status_of([&] { step(x); }), Code::failed_precondition, {"being traced"});
  peeks = false;
  CHECK(floats_of(step(x)) == Floats{2});
  check_error(status_of([&] { neg(leaked); }), Code::failed_precondition, {"outlived"});
  check_error(status_of([&] { step(x, x); }), Code::invalid_argument,
              {"step: it takes 1 argument"});
  check_error(status_of([&] { step(floats(other, {1})); }), Code::invalid_argument,
              {"another runtime"});
  check_error(status_of([&] { runtime->function([&] { return random_normal(other, {1}); })(); }),
              Code::invalid_argument, {"its own runtime"});
  runtime.reset();
  check_error(status_of([&] { step(x); }), Code::failed_precondition, {"keep the Runtime"});
}

}  // namespace
}  // namespace rondo::test
