#include <cmath>

#include "runtime/eager/values.hpp"

namespace rondo::test {
namespace {

TEST_CASE("a tape gives gradients, and zero by what the loss does not depend on") {
  Runtime runtime({.cpus = 2});
  const Value x = floats(runtime, {1, 2});
  const Value w = floats(runtime, {5}, cpu(1));
  const Value aside = floats(runtime, {7});
  Tape tape;
  const Value loss = x * x * w + stop_gradient(aside);
  const Values gradients = tape.gradients(loss, {x, w, aside, x});
  CHECK(floats_of(gradients[0]) == Floats{10, 20});
  CHECK(floats_of(gradients[1]) == Floats{5});
  CHECK(gradients[1].placement() == cpu(1));
  CHECK(floats_of(gradients[2]) == Floats{0});
  CHECK(floats_of(gradients[3]) == Floats{10, 20});
  CHECK(floats_of(tape.gradients(x * 3, {x})[0]) == Floats{3, 3});
  check_error(status_of([&] { return tape.gradients(loss, {floats(runtime, {1})}); }),
              Code::invalid_argument, {"tape_test.cpp", "no call that the tape saw"});
}

TEST_CASE("a tape around another gives second derivatives, through a function too") {
  Runtime runtime({.cpus = 1});
  const auto cube = runtime.function([](const Value& x) { return x * x * x; });
  const Value x = floats(runtime, {2, 5});
  Tape outer;
  Tape inner;
  const Value slope = inner.gradients(cube(x), {x})[0];
  CHECK(floats_of(slope) == Floats{12, 75});
  CHECK(floats_of(outer.gradients(slope, {x})[0]) == Floats{12, 30});
}

TEST_CASE("a tape's gradients match finite differences across packing and collectives") {
  Runtime runtime({.cpus = 3});
  ParallelDevice parallel(Group("pair", {cpu(2), cpu(1)}));
  const Value labels = runtime.value(Tensor::of<std::int64_t>({1}, {2}));
  const auto loss_of = [&](const Value& x) {
    const Values parts = split(x, {1, 2});
    const Value packed = parallel.pack({parts[0], tanh(parts[1])});
    const Scope scope(parallel);
    const Value mixed = all_gather(packed) * all_reduce(reduce_sum(packed) * x, Reduce::prod);
    const Value logits = reshape(shift(mixed * cast(replica_id(runtime) + 1, DType::f64)), {1, 3});
    return parallel.unpack(softmax_cross_entropy(logits, labels))[0];
  };
  const auto at = [&](std::size_t place, double step) {
    std::array elements{0.7, -0.4, 1.1};
    elements[place] += step;
    return runtime.value(Tensor::of<double>({3}, elements));
  };

  const Value x = at(0, 0);
  Tape tape;
  const Tensor gradient = tape.gradients(loss_of(x), {x})[0].get();
  for (std::size_t place = 0; place < 3; ++place) {
    const double slope =
        (loss_of(at(place, 1e-6)) - loss_of(at(place, -1e-6))).get().elements<double>()[0] / 2e-6;
    CHECK(std::abs(slope) > 1e-3);
    CHECK(std::abs(gradient.elements<double>()[place] - slope) < 1e-7);
  }
}

TEST_CASE("a tape differentiates its own gradients") {
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {3});
  Tape tape;
  const Value slope = tape.gradients(x * x * x, {x})[0];
  CHECK(floats_of(tape.gradients(slope + x, {x})[0]) == Floats{19});
}

TEST_CASE("a tape refuses a gradient through a send, and still gives others") {
  Runtime runtime({.cpus = 2});
  const Value x = floats(runtime, {3});
  Tape tape;
  std::ignore = send(x * x, cpu(1), "line");
  const Value received = receive(runtime, cpu(0), "line", x.type(), cpu(1));
  check_error(status_of([&] { return tape.gradients(received + x, {x}); }), Code::unimplemented,
              {"line"});
  CHECK(floats_of(tape.gradients(stop_gradient(received) * x, {x})[0]) == Floats{9});
}

TEST_CASE("a tape follows a value that a handler answers a call with") {
  struct Skipper : Handler {
    Values call(OpCall call, const Next& next) override {
      return call.op == "Cast" || call.op == "StopGradient" ? call.inputs : next(std::move(call));
    }
  } skipper;
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {3});
  const Scope scope(skipper);
  Tape tape;
  const Value square = x * x;
  CHECK(floats_of(tape.gradients(square + cast(x, DType::f32), {x})[0]) == Floats{7});
  CHECK(floats_of(tape.gradients(x * stop_gradient(x), {x})[0]) == Floats{3});
}

TEST_CASE("a tape follows a value that it sees both wrapped and unwrapped") {
  struct Wrapper : Handler {
    Values call(OpCall call, const Next& next) override {
      Values results = next(std::move(call));
      for (Value& result : results) result = wrap(result, result);
      return results;
    }
  } wrapper;
  Runtime runtime({.cpus = 1});
  const Scope scope(wrapper);
  const Value x = floats(runtime, {3}) + 0;
  Tape tape;
  CHECK(floats_of(tape.gradients(add(x * x, x, wrapper), {x})[0]) == Floats{7});
}

TEST_CASE("a tape follows a handler whose own form differs from the value, or refuses") {
  struct Scaler : Handler {
    Values call(OpCall call, const Next& next) override {
      Values results = next(std::move(call));
      for (Value& result : results) result = wrap(result * 8, result);
      return results;
    }
    Value copy_off(const Value& value) override {
      return std::any_cast<Value>(*payload(value)) / 8;
    }
  } scaler;
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {3});
  SECTION("inside the tape") {
    Tape tape;
    CHECK(floats_of(tape.gradients(mul(x, x, scaler) + x, {x})[0]) == Floats{7});
  }
  SECTION("outside it") {
    const Scope scope(scaler);
    Tape tape;
    CHECK(floats_of(tape.gradients(x * x + x, {x})[0]) == Floats{7});
  }
  SECTION("on both sides") {
    const Scope scope(scaler);
    Tape tape;
    const Value loss = add(x * x, x, scaler);
    check_error(status_of([&] { return tape.gradients(loss, {x}); }), Code::unimplemented,
                {"wholly inside"});
  }
}

}  // namespace
}  // namespace rondo::test
