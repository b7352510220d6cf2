// Brief calls on ready inputs, which run in place and give values that are complete.
#include <cfenv>
#include <cmath>
#include <functional>
#include <map>
#include <thread>
#include <utility>

#include "ops/support.hpp"
#include "runtime/eager/call_key.hpp"
#include "runtime/eager/value_data.hpp"
#include "runtime/eager/values.hpp"
#include "runtime/heap.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

bool is_complete(const Value& value) { return !ValueData::of(value).source; }

// The fewest of several rounds, since the pool's threads may still be starting.
std::size_t allocations_a_call(FunctionRef<void()> call) {
  std::size_t fewest = SIZE_MAX;
  for (int round = 0; round < 8; ++round) {
    const std::size_t before = allocations_so_far();
    for (int count = 0; count < 100; ++count) call();
    fewest = std::min(fewest, allocations_so_far() - before);
  }
  return (fewest + 99) / 100;
}

// Brief is an op of the user's that calls `kernel` and gives its input.
OpRegistry with_brief_op(const Kernel& kernel) {
  OpRegistry registry = OpRegistry::builtin();
  OpDefinition op{.name = "Brief", .min_inputs = 1, .max_inputs = 1};
  op.kernels.push_back(ops::cpu_kernel(ops::every_dtype(), [kernel](KernelContext& context) {
    kernel(context);
    context.set_result(0, context.input(0));
  }));
  op.cost = [](const Inference&, std::span<const TensorType>) { return 1.0; };
  op.is_prompt = true;
  registry.add(std::move(op));
  return registry;
}

void send_every_call_to_the_pool(const Runtime& runtime) {
  Engine::of(runtime).tune({.brief_nanoseconds = 0});
}

TEST_CASE("a warm brief call allocates its value, and nothing for a run") {
  Runtime runtime({.cpus = 2});
  const Value x = floats(runtime, {1, 2});
  const Value on_all = floats(runtime, {3, 4}, runtime.devices());
  CHECK(allocations_a_call([&] { std::ignore = x + x; }) == 1);
  CHECK(allocations_a_call([&] { std::ignore = relu(x); }) == 1);
  CHECK(allocations_a_call([&] { std::ignore = relu(x, cpu(1)); }) == 1);
  CHECK(allocations_a_call([&] { std::ignore = x + 1; }) == 1);
  // A new number is a value too, and has an element.
  int number = 2;
  CHECK(allocations_a_call([&] { std::ignore = x + number++; }) == 3);
  // The list of attributes.
  CHECK(allocations_a_call([&] { std::ignore = cast(x, DType::i32); }) == 2);
  CHECK(allocations_a_call([&] { std::ignore = on_all * on_all; }) == 1);
  // The lists of inputs and of results.
  CHECK(allocations_a_call([&] { std::ignore = call_op("Add", {x, x}); }) == 3);
}

TEST_CASE("a chain of brief calls never goes to the pool, and writes over no input") {
  Runtime runtime({.cpus = 1});
  const Value one = floats(runtime, {1, 2});
  const Value two = one + one;
  Value sum = two;
  const int length = 3 * Eager::reads_a_turn;
  int complete = 0;
  for (int step = 0; step < length; ++step) complete += is_complete(sum = sum + one) ? 1 : 0;
  CHECK(complete == length);
  CHECK(floats_of(sum) == Floats{length + 2, 2 * length + 4});
  CHECK(floats_of(two) == Floats{2, 4});
  two.get().mutable_elements<float>()[0] = 9;
  Tensor(two.future().get()[0]).mutable_elements<float>()[0] = 9;
  CHECK(floats_of(two) == Floats{2, 4});
}

TEST_CASE("a loop that reads its brief calls lets go of its thread now and then") {
  const Scheduler* pool = nullptr;
  int on_the_pool = 0;
  Runtime runtime({.cpus = 1, .registry = with_brief_op([&](KernelContext&) {
                                on_the_pool += pool->is_inside() ? 1 : 0;
                              })});
  pool = &Engine::of(runtime).scheduler();
  const Value x = floats(runtime, {1});
  const bool awaits = GENERATE(false, true);
  for (std::uint64_t step = 0; step < 2 * Eager::reads_a_turn + 8; ++step) {
    const Value y = call_op("Brief", {x})[0];
    std::ignore = awaits ? y.future().get()[0] : y.get();
  }
  CHECK(on_the_pool == 2);
}

TEST_CASE("a brief call takes a result of the pool's once that is ready") {
  Runtime runtime({.cpus = 2});
  const Value late = receive(runtime, cpu(1), "line", {DType::f32, {1}}, cpu(0));
  const Value early = neg(late);
  send(floats(runtime, {3}, cpu(1)), cpu(0), "line");
  CHECK(floats_of(early) == Floats{-3});
  CHECK_FALSE(is_complete(early));
  CHECK(is_complete(early * late));
  CHECK(floats_of(early * late) == Floats{-9});
}

TEST_CASE("a brief call gives each member its own result, in a group of any size") {
  const std::size_t members = GENERATE(1U, 2U, 4U, 5U, 9U);
  Runtime runtime({.cpus = members});
  const Value ranks = replica_id(runtime, runtime.devices());
  const Value result = ranks * ranks + runtime.value(integer(10));
  CHECK(is_complete(result));
  for (std::size_t rank = 0; rank < members; ++rank)
    CHECK(std::cmp_equal(values_of<std::int64_t>(result.get(rank))[0], rank * rank + 10));
}

TEST_CASE("a brief function may give an argument, or one result twice") {
  Runtime runtime({.cpus = 2});
  const bool repeats = GENERATE(false, true);
  const auto function = runtime.function([&](const Value& x) {
    const Value y = x * x;
    return Values{y, x, repeats ? y : x};
  });
  const ParallelDevice parallel(runtime.devices());
  for (const float number : {3.0F, 5.0F}) {
    const Values results =
        function(Values{parallel.pack({floats(runtime, {2}), floats(runtime, {number})})});
    CHECK(is_complete(results[0]) == !repeats);
    CHECK(floats_of(results[0], 0) == Floats{4});
    CHECK(floats_of(results[0], 1) == Floats{number * number});
    CHECK(floats_of(results[1], 1) == Floats{number});
    CHECK(floats_of(results[2], 1) == Floats{repeats ? number * number : number});
  }
}

TEST_CASE("numbers beside one value are told apart, however many and however alike") {
  Runtime runtime({.cpus = 1});
  const Value one = floats(runtime, {1});
  const Value wide = runtime.value(integer(0));
  for (int round = 0; round < 2; ++round) {
    CHECK_FALSE(std::signbit(floats_of(one * 0.0)[0]));
    CHECK(std::signbit(floats_of(one * -0.0)[0]));
    for (const std::int64_t number : {INT64_MAX, INT64_MAX - 1})
      CHECK(values_of<std::int64_t>((wide + number).get())[0] == number);
  }
  for (int step = 0; step < 40; ++step) {
    const int number = step * step % 11;
    CHECK(floats_of(one * number) == Floats{static_cast<float>(number)});
  }
  CHECK(std::isnan(floats_of(one * NAN)[0]));
}

TEST_CASE("a trace has a value for each number, though two are equal") {
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {1});
  const auto nodes = [&](int number) {
    return runtime.function([&](const Value& y) { return (y + 2) * (y - number); })
        .graph({x})
        .size();
  };
  CHECK(nodes(2) == nodes(3));
}

TEST_CASE("threads share a brief call's plan and numbers") {
  Runtime runtime({.cpus = 2});
  const Value start = floats(runtime, {0}, runtime.devices());
  Values sums(3, start);
  {
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (int thread = 0; thread < 3; ++thread) {
      threads.emplace_back([&, thread] {
        Value& sum = sums[static_cast<std::size_t>(thread)];
        for (int step = 0; step < 3000; ++step) sum = sum + (thread + step % 3);
      });
    }
  }
  for (std::size_t thread = 0; thread < 3; ++thread)
    CHECK(floats_of(sums[thread], 1) == Floats{static_cast<float>(3000 * (thread + 1))});
}

TEST_CASE("a user's brief kernel runs once, with no handler and no wait, and fails in its value") {
  int calls = 0;
  Promise<void> never;
  Status wait;
  bool has_handlers = true;
  Runtime runtime({.cpus = 1, .registry = with_brief_op([&](KernelContext&) {
                                wait = never.future().wait();
                                has_handlers = locals().handlers != nullptr;
                                if (++calls == 2) throw Error(Code::out_of_range, "too far");
                              })});
  std::string notes;
  Witness witness(notes);
  const Scope scope(witness);
  const Value x = floats(runtime, {1});
  const auto call = [&] { return call_op("Brief", {x})[0]; };
  CHECK(is_complete(call()));
  check_error(wait, Code::failed_precondition);
  CHECK_FALSE(has_handlers);
  check_error(neg(call()).future().wait(), Code::out_of_range, {"Brief on cpu:0: too far"});
  CHECK(floats_of(call()) == Floats{1});
  CHECK(calls == 3);
  CHECK(notes == "Brief Brief Neg Brief ");
}

TEST_CASE("a brief call rounds to nearest, whatever its caller does") {
  Runtime runtime({.cpus = 1});
  const Value one = floats(runtime, {1});
  const Value tiny = floats(runtime, {1e-20F});
  for (const int rounding : {FE_TONEAREST, FE_UPWARD}) {
    std::fesetround(rounding);
    const Value sum = one + tiny;
    std::fesetround(FE_TONEAREST);
    CHECK(floats_of(sum) == Floats{1});
  }
}

TEST_CASE("a number keeps nothing of an earlier call's rounding mode") {
  Runtime runtime({.cpus = 1});
  const Value one = floats(runtime, {1});
  std::fesetround(FE_DOWNWARD);
  std::ignore = one * 0.1;
  std::fesetround(FE_TONEAREST);
  CHECK(floats_of(one * 0.1) == Floats{0.1F});
}

TEST_CASE("a brief call fails in its value at the memory limit, and frees what it took") {
  Runtime runtime({.cpus = 1, .memory_limit = std::size_t{4} * 64});
  const Value x = floats(runtime, {1});
  Values kept;
  while (kept.size() < 5) kept.push_back(neg(x));
  CHECK(floats_of(kept[3]) == Floats{-1});
  check_error(kept[4].future().wait(), Code::resource_exhausted, {"Neg on cpu:0", "limit"});
  kept.clear();
  CHECK(Engine::of(runtime).memory().bytes_in_use() == 0);
}

TEST_CASE("a profile counts brief calls as it does those of the pool") {
  const auto counts = [](bool is_pooled) {
    Runtime runtime({.cpus = 2, .profiling = Profiling::summary});
    if (is_pooled) send_every_call_to_the_pool(runtime);
    Value x = floats(runtime, {1});
    for (int step = 0; step < 3; ++step) x = relu(x + 1, cpu(step % 2));
    CHECK(floats_of(x) == Floats{4});
    std::map<std::string, std::size_t> calls;
    for (const OpProfile& op : runtime.profile().ops)
      calls[op.op + to_string(op.device)] = op.calls;
    return calls;
  };
  const auto in_place = counts(false);
  CHECK(in_place.at("Relucpu:0") == 2);
  CHECK(in_place == counts(true));
}

TEST_CASE("a call has the key of no other, whatever their hashes are") {
  Runtime runtime({.cpus = 2});
  const Value x = floats(runtime, {1});
  const Variable variable({.name = "v", .shapes = {{1}}});
  const Variable namesake({.name = "v", .shapes = {{1}}});
  std::vector<OpCall> calls{
      {},
      {"Add"},
      {"And"},
      {"Ad", {}, {}, {}, {"d"}},
      {"Add", {}, {}, {}, {"d"}},
      {"Add", {}, {}, {}, {"", 1}},
      {"Add", {x}},
      {"Add", {x, x}},
      {"Add", {floats(runtime, {1, 2})}},
      {"Add", {floats(runtime, {1}, cpu(1))}},
      {"Add", {floats(runtime, {1}, Group("g", {cpu(0)}))}},
      {"Add", {floats(runtime, {1}, Group("h", {cpu(0)}))}},
      {"Add", {cast(x, DType::i32)}},
      {"Add", {x}, {}, cpu(0)},
      {"Add", {x}, {}, cpu(1)},
      {"Add", {x}, {{"b", true}}},
  };
  for (const Attribute& attribute : std::initializer_list<Attribute>{
           true, false, std::int64_t{0}, 0.0, -0.0, std::string(), std::string("a"), DType::f32,
           Integers{}, Integers{0}, Integers{1}, integer(0), integer(1), Tensors{integer(0)},
           cpu(0), runtime.devices(), variable, namesake}) {
    calls.push_back({"Add", {x}, {{"a", attribute}}});
  }
  // Texts of every short length, that differ in one letter.
  for (std::size_t length = 1; length <= 17; ++length) {
    for (std::size_t place = 0; place < length; ++place) {
      std::string text(length, 'a');
      text[place] = 'b';
      calls.push_back({"Add", {x}, {{"a", text}}});
    }
  }
  std::vector<CallKey> all_keys;
  all_keys.reserve(calls.size());
  for (const OpCall& call : calls) {
    all_keys.emplace_back(
        CallView{call.op, InputList(call.inputs), call.attributes, call.placement, call.source});
  }
  for (std::size_t index = 0; index < calls.size(); ++index) {
    const OpCall& call = calls[index];
    const InputList inputs(call.inputs);
    std::vector<std::size_t> matches;
    for (std::size_t other = 0; other < calls.size(); ++other) {
      if (all_keys[other].matches({call.op, inputs, call.attributes, call.placement, call.source}))
        matches.push_back(other);
    }
    CHECK(matches == std::vector{index});
  }
}

// What a user can learn of one result of a call.
struct Seen {
  Status thrown;
  Status failure;
  std::string placement;
  bool is_equal_on_all = false;
  Tensors components;
};

// Random calls on earlier results, many of which are refused or fail.
class RandomCalls {
 public:
  RandomCalls(std::uint64_t seed, bool is_pooled) : random_(seed) {
    if (is_pooled) send_every_call_to_the_pool(runtime_);
    for (int count = 0; count < 6; ++count) {
      const DType dtype = one_of<DType>({DType::f32, DType::f32, DType::i32, DType::bf16});
      const Shape shape = one_of<Shape>({{}, {}, {2}, {2, 2}, {3}, {0}});
      sound_.push_back(runtime_.value(random_.tensor(dtype, shape, -3, 3), some_placement()));
    }
    all_ = sound_;
    for (int count = 0; count < 120; ++count) step();
  }

  std::vector<Seen> seen;
  std::size_t complete = 0;

 private:
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[static_cast<std::size_t>(random_.integer(0, std::ssize(choices) - 1))];
  }
  Placement some_placement() {
    return one_of<Placement>({cpu(0), cpu(0), cpu(1), runtime_.devices()});
  }

  // Only `a` may have failed: of two failures on different devices, either may be the first.
  Values some_call(const Value& a, const Value& b, const Site& site) {
    const std::int64_t number = random_.integer(-1, 2);
    const DType dtype = one_of<DType>({DType::f32, DType::i32, DType::f64});
    // clang-format off
    return one_of<std::function<Values()>>({
        [&] { return Values{add(a, b, site)}; },
        [&] { return Values{mul(a, a, site)}; },
        [&] { return Values{div(a, b, site)}; },
        [&] { return Values{div(a, number, site)}; },
        [&] { return Values{sub(number, a, site)}; },
        [&] { return Values{tanh(a, site)}; },
        [&] { return Values{identity(a, site)}; },
        [&] { return Values{cast(a, dtype, site)}; },
        [&] { return Values{reshape(a, {-1}, site)}; },
        [&] { return Values{softmax(a, number, site)}; },
        [&] { return Values{reduce_sum(a, {number}, false, site)}; },
        [&] { return Values{matmul(a, b, site)}; },
        [&] { return Values{assert_true(less(a, number), "too large", site)}; },
        [&] { return Values{cast(replica_id(runtime_, site), dtype)}; },
        [&] { return call_op("RandomUniformLike", {a}, {}, site); },
        [&] { return call_op("NonZero", {a}, {}, site); },
        [&] { return split(a, {1, 1}, 0, site); },
        [&] { return traced_(Values{b}); },
    })();
    // clang-format on
  }

  void step() {
    const Value a = one_of(all_);
    const Value b = one_of(sound_);
    Site site;
    if (random_.integer(0, 3) == 0) site.placement = some_placement();
    Values results;
    const Status thrown = status_of([&] { results = some_call(a, b, site); });
    if (!thrown.ok()) seen.push_back({.thrown = thrown});
    for (const Value& result : results) {
      const Future<Tensors> read = result.future();
      const Status failure = read.wait();
      seen.push_back({{},
                      failure,
                      to_string(result.placement()),
                      ValueData::of(result).lineage.is_equal,
                      failure.ok() ? read.get() : Tensors()});
      complete += is_complete(result) ? 1 : 0;
      all_.push_back(result);
      if (failure.ok()) sound_.push_back(result);
    }
  }

  Runtime runtime_{{.cpus = 2}};
  Function traced_ = runtime_.function([](const Value& x) { return Values{x * x + 1, x}; });
  Random random_;
  Values all_;
  Values sound_;
};

// Where both members fail, either may be the first.
std::string on_either_member(std::string message) {
  if (const std::size_t place = message.find(" on cpu:1"); place != std::string::npos)
    message.replace(place, 9, " on cpu:0");
  return message;
}

TEST_CASE("random calls give the same bits and the same errors in place as on the pool") {
  std::size_t complete = 0;
  std::size_t thrown = 0;
  std::size_t failed = 0;
  for (std::uint64_t seed = 1; seed <= 24; ++seed) {
    const RandomCalls in_place(seed, false);
    const RandomCalls pooled(seed, true);
    CHECK(pooled.complete == 0);
    complete += in_place.complete;
    REQUIRE(in_place.seen.size() == pooled.seen.size());
    for (std::size_t index = 0; index < pooled.seen.size(); ++index) {
      INFO("seed " << seed << ", result " << index);
      const Seen& one = in_place.seen[index];
      const Seen& other = pooled.seen[index];
      REQUIRE(one.thrown.code() == other.thrown.code());
      REQUIRE(one.thrown.message() == other.thrown.message());
      REQUIRE(one.failure.code() == other.failure.code());
      REQUIRE(on_either_member(one.failure.message()) == on_either_member(other.failure.message()));
      REQUIRE(one.placement == other.placement);
      REQUIRE(one.is_equal_on_all == other.is_equal_on_all);
      REQUIRE(std::ranges::equal(one.components, other.components, same_bits));
      thrown += one.thrown.ok() ? 0 : 1;
      failed += one.failure.ok() ? 0 : 1;
    }
  }
  CHECK(complete > 1000);
  CHECK(thrown > 100);
  CHECK(failed > 100);
}

}  // namespace
}  // namespace rondo::test
