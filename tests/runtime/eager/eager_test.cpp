#include <atomic>
#include <set>
#include <thread>

#include "runtime/eager/values.hpp"
#include "runtime/heap.hpp"
#include "support/float_functions.hpp"
#include "support/image_calls.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

std::string here(std::source_location where = std::source_location::current()) {
  return "eager_test.cpp:" + std::to_string(where.line()) + ": ";
}

Value never_sent(Runtime& runtime) {
  return receive(runtime, cpu(1), "never", {DType::f32, {1}}, cpu(0));
}

TEST_CASE("an op returns at once, with its type, before its inputs exist") {
  Runtime runtime({.cpus = 2});
  const Value received = receive(runtime, cpu(1), "line", {DType::f32, {unknown_extent}}, cpu(0));
  const Value result = -(2 * received + 0.5) / floats(runtime, {1, 2});
  CHECK(result.type() == TensorType{DType::f32, {2}});
  CHECK(result.placement() == cpu(0));
  CHECK_FALSE(result.future().ready());
  send(floats(runtime, {1, 3}, cpu(1)), cpu(0), "line");
  CHECK(floats_of(result) == Floats{-2.5, -3.25});
}

TEST_CASE("an error gives the caller's line, whether it is thrown or comes later") {
  Runtime runtime({.cpus = 2});
  const Value two = floats(runtime, {1, 2});
  const Value three = floats(runtime, {1, 2, 3});
  const Value zero = runtime.value(integer(0));
  const Code invalid = Code::invalid_argument;
  // clang-format off
  check_error(status_of([&] { matmul(two, three); }), invalid, {here() + "MatMul", "[2]", "[3]"});
  check_error(status_of([&] { return two + three; }), invalid, {here() + "Add"});
  check_error(status_of([&] { return two + zero; }), invalid, {here(), "f32", "i64"});
  check_error(status_of([&] { return zero * 0.5; }), invalid, {here(), "i64 cannot hold"});
  check_error(status_of([&] { return cast(zero, DType::u8) + 256; }), invalid, {here(), "256"});
  check_error(status_of([&] { add(1, 2); }), invalid, {here(), "must be a Value"});
  check_error(status_of([&] { return two + Value(); }), invalid, {here(), "holds nothing"});
  check_error(status_of([&] { relu(two, cpu(7)); }), Code::not_found, {here(), "cpu:7"});
  check_error(status_of([&] { all_reduce(two); }), invalid, {here(), "group"});
  check_error(status_of([&] { call_op("Rleu", {two}); }), Code::not_found, {here(), "Relu"});
  check_error(status_of([&] { call_op(runtime, "Input"); }), invalid, {here(), "Runtime::value"});
  check_error(neg(1 / zero).future().wait(), invalid, {here() + "Div on cpu:0"});
  check_error(neg(1 / zero).future().wait(), invalid, {here() + "Div on cpu:0"});
  // clang-format on
}

TEST_CASE("calls on one line that differ in anything get plans of their own") {
  Runtime runtime({.cpus = 2});
  for (int step = 1; step < 4; ++step) {
    const auto number = static_cast<float>(step);
    const Value x = floats(runtime, Floats(static_cast<std::size_t>(step), number), cpu(step % 2));
    CHECK(floats_of(reduce_sum(x)) == Floats{number * number});
    CHECK(reduce_sum(x).placement() == cpu(step % 2));
    CHECK(expand(floats(runtime, {1}), {step}).get().count() == step);
    CHECK(floats_of(constant(runtime, Tensor::scalar(number))) == Floats{number});
    CHECK(replica_id(runtime, Group("g", {cpu(step % 2)})).placement().devices()[0] ==
          cpu(step % 2));
  }
}

TEST_CASE("the plans of calls are bounded") {
  Runtime runtime({.cpus = 1});
  auto round = [&, next = std::int64_t{0}]() mutable {
    for (std::size_t call = 0; call < Eager::most_planned_calls; ++call)
      std::ignore = constant(runtime, integer(next++)).get();
    return heap_bytes_in_use();
  };
  const std::size_t start = heap_bytes_in_use();
  const std::size_t full = round();
  CHECK(round() < full + (full - start) / 4);
}

TEST_CASE("variables keep program order, though an update's input is late") {
  Runtime runtime({.cpus = 2});
  const Variable weight({.name = "w", .shapes = {{1}}, .values = {Tensor::scalar(1.0F)}});
  const Value before = read(runtime, weight);
  assign_add(weight, receive(runtime, cpu(1), "line", {DType::f32, {1}}, cpu(0)));
  const Value between = read(runtime, weight);
  assign(weight, floats(runtime, {100}));
  const Value after = assign_sub(weight, floats(runtime, {1}));
  send(floats(runtime, {10}, cpu(1)), cpu(0), "line");
  CHECK(floats_of(after) == Floats{99});
  CHECK(floats_of(between) == Floats{11});
  CHECK(floats_of(before) == Floats{1});
}

TEST_CASE("a variable whose update failed unseen says so, until it is assigned") {
  Runtime runtime({.cpus = 1});
  const Variable count = counter("count", cpu(0), 5);
  const Value earlier = read(runtime, count);
  assign_add(count, 1 / runtime.value(integer(0)));
  assign_add(count, runtime.value(integer(1)));
  check_error(read(runtime, count).future().wait(), Code::failed_precondition,
              {"\"count\" missed an update", "Div", "Assign"});
  CHECK(earlier.get().elements<std::int64_t>()[0] == 5);
  assign(count, runtime.value(integer(7)));
  CHECK(read(runtime, count).get().elements<std::int64_t>()[0] == 7);
}

TEST_CASE("a value belongs to one runtime, and can be read after that has ended") {
  std::optional<Runtime> first(std::in_place, RuntimeOptions{.cpus = 2});
  Runtime second({.cpus = 2});
  const Value done = floats(*first, {1}) + 1;
  const Value pending = never_sent(*first) + done;
  check_error(status_of([&] { return floats(second, {1}) + done; }), Code::invalid_argument,
              {"another runtime", "runtime.value"});
  CHECK(floats_of(done) == Floats{2});
  first.reset();
  CHECK(floats_of(done) == Floats{2});
  check_error(pending.future().wait(), Code::cancelled, {"shutting down"});
  check_error(status_of([&] { relu(done); }), Code::failed_precondition, {"keep the Runtime"});
}

TEST_CASE("a value on a group is read by rank") {
  Runtime runtime({.cpus = 2});
  const Value ranks = replica_id(runtime, runtime.devices());
  CHECK(ranks.future().get()[1].elements<std::int64_t>()[0] == 1);
  check_error(status_of([&] { return ranks.get(); }), Code::invalid_argument, {"a rank"});
  check_error(status_of([&] { return ranks.get(2); }), Code::out_of_range);
}

TEST_CASE("threads make eager calls side by side, a user's op among them") {
  std::atomic<int> probes = 0;
  Runtime runtime({.cpus = 2, .registry = with_probe([&](KernelContext&) { ++probes; })});
  const Variable count = counter("count", cpu(1));
  {
    std::vector<std::jthread> threads;
    for (int thread = 1; thread <= 3; ++thread) {
      threads.emplace_back([&, thread] {
        for (int step = 0; step < 200; ++step)
          assign_add(count, call_op("Probe", {runtime.value(integer(thread))})[0]);
      });
    }
  }
  CHECK(read(runtime, count).get().elements<std::int64_t>()[0] == 1200);
  CHECK(probes == 600);
}

void check_chain_can_be_dropped(int length) {
  Runtime runtime({.cpus = 2});
  const Value first = never_sent(runtime);
  Value last = first;
  for (int step = 0; step < length; ++step) last = neg(last);
  const Future<Tensors> end = last.future();
  last = {};
  first.future().cancel();
  check_error(end.wait(), Code::cancelled);
}

TEST_CASE("a chain of pending values can be dropped") { check_chain_can_be_dropped(10'000); }

TEST_CASE("a chain of a million pending values can be dropped", "[long]") {
  check_chain_can_be_dropped(1'000'000);
}

TEST_CASE("each built-in op has a function") {
  class Checker : public Handler {
   public:
    Values call(OpCall call, const Next& next) override {
      ops.insert(call.op);
      return next(std::move(call));
    }
    std::set<std::string> ops;
  } checker;
  Runtime runtime({.cpus = 2});
  ParallelDevice parallel(runtime.devices());
  const Scope checked(checker);
  const Value x = reshape(floats(runtime, {1, 4, 9, 16}), {2, 2});
  const Value y = floats(runtime, {2, 9});
  const Value yes = greater(x, 3);
  const Value index = runtime.value(Tensor::of<std::int64_t>({2}, {1, 0}));
  const Value each = parallel.pack({y, 10 * y});
  const Value small = x - 4;
  const Value zero = floats(runtime, {0});
  const Variable v({.name = "v", .shapes = {{2}}});
  const Tensor one = Tensor::scalar(1.0F);
  const Attributes left{{"direction", std::string("LEFT")}};

  // The last rank's elements.
  const std::vector<std::pair<Value, Floats>> rows{
      {constant(runtime, one), {1}},
      {range(runtime, one, Tensor::scalar(6.0F), Tensor::scalar(2.0F)), {1, 3, 5}},
      {replica_id(runtime, runtime.devices()), {1}},
      {group_size(runtime, runtime.devices()), {2}},
      {less(abs(random_uniform(runtime, {2}, 5, 7) - 6), 1.001), {1, 1}},
      {random_normal(runtime, {2}, 3, 0), {3, 3}},
      {stop_gradient(identity(y)), {2, 9}},
      {relu(neg(small)), {3, 0, 0, 0}},
      {sqrt(x), {1, 2, 3, 4}},
      {concat({exp(zero), log(zero + 1), sigmoid(zero), tanh(zero + 99), erf(zero - 99)}),
       {1, 0, 0.5, 1, -1}},
      {logical_not(yes), {1, 0, 0, 0}},
      {assert_true(equal(y, y), "no"), {1, 1}},
      {pow(y, 2) / 2, {2, 40.5}},
      {minimum(x, y), {1, 4, 2, 9}},
      {maximum(x, y), {2, 9, 9, 16}},
      {logical_and(yes, less(x, 10)), {0, 1, 1, 0}},
      {logical_or(less(x, 2), greater(x, 10)), {1, 0, 0, 1}},
      {par_add(y, y), {4, 18}},
      {relu_grad(x, small), {0, 0, 9, 16}},
      {where(yes, x, -1), {-1, 4, 9, 16}},
      {matmul(x, y), {38, 162}},
      {gemm(x, x, y, {.alpha = 2, .beta = 3, .transpose_a = true}), {170, 323, 302, 571}},
      {reduce_sum(x, {0}), {10, 20}},
      {reduce_mean(x, {1}, false), {2.5, 12.5}},
      {reduce_max(x), {16}},
      {reduce_min(x), {1}},
      {arg_max(y), {1}},
      {softmax(x * 1000, 0), {0, 0, 1, 1}},
      {log_softmax(y * 1000), {-7000, 0}},
      {softmax_cross_entropy(x * 1000, index), {0, 7000}},
      {transpose(x), {1, 9, 4, 16}},
      {expand(y, {2, 1}), {2, 9, 2, 9}},
      {shape_of(unsqueeze(y, {0})), {1, 2}},
      {element_count(x), {4}},
      {split(x, {1, 1}, 1)[1], {4, 16}},
      {slice(x, {1}, {-3}, {1}, {-1}), {4, 1, 16, 9}},
      {gather(x, index), {9, 16, 1, 4}},
      {call_op("GatherElements", {y, index})[0], {9, 2}},
      {call_op("GatherND", {x, index})[0], {9}},
      {call_op("ScatterElements", {y, index, y})[0], {9, 2}},
      {call_op("ScatterND", {x, index, reduce_sum(y, {}, false)})[0], {1, 4, 11, 16}},
      {call_op("TopK", {x}, {{"k", Integers{1}}})[0], {4, 16}},
      {call_op("CumSum", {y}, {{"axis", Integers{0}}})[0], {2, 11}},
      {call_op("NonZero", {small})[0], {0, 1, 1, 0, 0, 1}},
      {call_op("ReduceProd", {y})[0], {18}},
      {call_op("Gelu", {small * 100})[0], {0, 0, 500, 1200}},
      {call_op("Mod", {small, y})[0], {1, 0, 1, 3}},
      {call_op("FMod", {small, y})[0], {-1, 0, 1, 3}},
      {call_op("BitShift", {cast(y, DType::u8), cast(index, DType::u8)}, left)[0], {4, 9}},
      {call_op("Dropout", {y})[0], {2, 9}},
      {less(call_op("RandomUniformLike", {y})[0], 1), {1, 1}},
      {call_op("RandomNormalLike", {y}, {{"mean", 3.0}, {"scale", 0.0}})[0], {3, 3}},
      {shard(x, 1, runtime.devices()), {4, 16}},
      {sum_like(expand_like(y, x), y), {4, 18}},
      {shape_of(reshape_like(reshape(x, {4}), x)), {2, 2}},
      {assign(v, y), {2, 9}},
      {assign_add(v, y), {4, 18}},
      {assign_sub(v, y + 1), {1, 8}},
      {assign_slice(v, slice(y, {0}, {1}), {1}), {2}},
      {read(runtime, v), {1, 2}},
      {all_reduce(each, Reduce::mean), {11, 49.5}},
      {broadcast(each), {2, 9}},
      {layer_normalization(y, y, y, -1, 36.75), {1, 13.5}},
      {rms_normalization(y, y, -1, 21.5), {0.5, 10.125}},
      {all_gather(each), {2, 9, 20, 90}},
      {reduce_scatter(each), {99}},
      {all_to_all(each)[0], {9, 90}},
      {shift(each, -1, false), {0, 0}},
      {barrier(each), {20, 90}},
      {send(y, cpu(1), "line"), {2, 9}},
      {receive(runtime, cpu(0), "line", y.type(), cpu(1)), {2, 9}}};
  for (std::size_t row = 0; row < rows.size(); ++row) {
    INFO("row " << row);
    const Value& value = rows[row].first;
    CHECK(floats_of(cast(value, DType::f32), value.placement().size() - 1) == rows[row].second);
  }

  const Value heads = reshape(y, {1, 2, 1, 1});
  CHECK(floats_of(attention(heads, heads * 0, heads)) == Floats{5.5, 5.5});
  CHECK(floats_of(linear(y, reshape(y, {1, 2}))) == Floats{85});
  CHECK(floats_of(rotary_embedding(y, floats(runtime, {0}), floats(runtime, {1}))) ==
        Floats{-9, 2});
  CHECK(floats_of(cast(range_like(y), DType::f32)) == Floats{0, 1});
  const Value block = floats(runtime, Floats(32, 2));
  const Values coded = quantize(reshape(block, {1, 32}), 4);
  CHECK(floats_of(dequantize(coded[0], coded[1])) == Floats(32, 2));
  CHECK(floats_of(quantized_linear(block, coded[0], coded[1])) == Floats{128});
  CHECK(floats_of(call_op("ShardBlocks", {each, y})[0], 1) == Floats{90});

  for (const ImageCall& call : image_calls()) {
    INFO(call.op);
    Random random(1);
    Tensors tensors;
    Values inputs;
    for (const Shape& shape : call.shapes) {
      tensors.push_back(random.tensor(DType::f32, shape, 0.25, 1));
      inputs.push_back(runtime.value(tensors.back()));
    }
    const Floats result = floats_of(call_op(call.op, inputs, call.attributes)[0]);
    // That op has no kernel to compare with.
    if (call.op == "BatchNormalization") continue;
    const Tensor expected = run_op(call.op, tensors, call.attributes);
    CHECK(std::ranges::equal(result, expected.elements<float>()));
  }

  // Runtime::value stands for the first, and the rest are for gradient rules alone.
  checker.ops.insert(
      {"Input", "SplitLike", "SliceGrad", "ShardGrad", "GatherGrad", "MulGrad", "DivGrad"});
  checker.ops.insert({"ShardBlocksGrad", "AttentionGrad"});
  // These have no functions. tests/control calls one by name.
  checker.ops.insert({"If", "Loop", "LoopGrad"});
  // Their functions are generated from one pattern, which the rows above try on several of them.
  for (const FloatFunction& function : float_functions()) checker.ops.insert(function.op);
  const OpRegistry registry = OpRegistry::builtin();
  for (const auto& op : registry.ops()) {
    INFO(op->name);
    CHECK(checker.ops.contains(op->name));
  }
}

TEST_CASE("a constant's plan is cached without the caller's memory") {
  Runtime runtime({.cpus = 1});
  const auto read_back = [&](const Tensor& tensor) { return floats_of(constant(runtime, tensor)); };
  float lent = 1;
  bool is_released = false;
  CHECK(read_back(Tensor::borrow(&lent, DType::f32, {1}, [&] { is_released = true; })) ==
        Floats{1});
  REQUIRE(is_released);
  lent = 9;
  CHECK(read_back(Tensor::of<float>({1}, {1})) == Floats{1});
}

TEST_CASE("a seed's numbers depend only on the random calls before") {
  const auto draws = [](int other_calls) {
    Runtime runtime({.cpus = 1});
    std::vector<Floats> drawn;
    for (int draw = 0; draw < 2; ++draw) {
      for (int call = 0; call < other_calls; ++call) std::ignore = floats(runtime, {1}) + 1;
      drawn.push_back(floats_of(random_uniform(runtime, {4}, 0, 1, DType::f32, 42)));
    }
    return drawn;
  };
  const std::vector<Floats> alone = draws(0);
  CHECK(alone == draws(3));
  CHECK(alone[0] != alone[1]);
}

TEST_CASE("a value cannot be taken for a condition, and its elements outlive it in a loop") {
  STATIC_REQUIRE(!std::is_constructible_v<bool, const Value&>);
  STATIC_REQUIRE(!std::is_constructible_v<bool, Tensor>);
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {1, 2, 3});
  Floats seen;
  for (const float element : (x + 1).get().elements<float>()) {
    seen.push_back(element);
    std::ignore = (x * 100).get();
  }
  CHECK(seen == Floats{2, 3, 4});
}

TEST_CASE("an eager call refuses a number that is no value of its enum") {
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {1}, runtime.devices());
  check_error(status_of([&] { return cast(x, DType{77}); }), Code::invalid_argument, {"DType"});
  check_error(status_of([&] { return all_reduce(x, Reduce{9}); }), Code::invalid_argument,
              {"Reduce"});
}

TEST_CASE("assign changes the shape of a reshapable variable") {
  Runtime runtime({.cpus = 1});
  const Variable variable({.name = "v", .shapes = {{1}}, .is_reshapable = true});
  std::ignore = assign(variable, floats(runtime, {1, 2}));
  CHECK(floats_of(read(runtime, variable)) == Floats{1, 2});
}

}  // namespace
}  // namespace rondo::test
