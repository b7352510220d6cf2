// Functions whose bodies use values that the host goes on to replace.
#include <future>
#include <memory>
#include <random>

#include "runtime/eager/values.hpp"

namespace rondo::test {
namespace {

TEST_CASE("a function follows what it captured, however that is replaced") {
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {1});
  Values all{floats(runtime, {1}), floats(runtime, {2})};
  const auto inner = runtime.function([&](const Value& each) { return each * all[0]; });
  const auto step = runtime.function([&](const Value& each) { return inner(each); });
  const auto plain =
      runtime.function([&](const Value& each) { return each * floats_of(all[0])[0]; });
  std::mt19937 random(1);
  Values kept;
  for (int round = 3; round < 40; ++round) {
    const Value next = floats(runtime, {static_cast<float>(round)});
    // The old value often lives on, so only the object that held it tells.
    if (random() % 2 == 0) kept.push_back(all[0]);
    switch (random() % 6) {
      case 0:
        all[0] = next;
        break;
      case 1:
        std::swap(all[0], all[1]);
        break;
      case 2:
        all = Values{next, all[0]};
        break;
      case 3:
        all.insert(all.begin(), next);
        break;
      case 4:
        all[0] = all[0] + 1;
        break;
      default:
        break;
    }
    CHECK(floats_of(step(x)) == floats_of(all[0]));
    CHECK(floats_of(plain(x)) == floats_of(all[0]));
  }
}

TEST_CASE("a function follows the variables and the functions that it captured") {
  Runtime runtime({.cpus = 1});
  Variable count = counter("count", cpu(0), 1);
  const auto times = [&](std::int64_t factor) {
    return runtime.function([factor](const Value& x) { return x * factor; });
  };
  auto inner = times(10);
  int traces = 0;
  const auto step = runtime.function([&] {
    ++traces;
    return inner(read(runtime, count));
  });
  const auto result = [&] { return step().get().elements<std::int64_t>()[0]; };
  CHECK((result() == 10 && result() == 10 && traces == 1));
  count = counter("count", cpu(0), 2);
  CHECK(result() == 20);
  inner = times(100);
  CHECK(result() == 200);
  count = Variable(count);
  const Variable moved = std::move(count);
  CHECK((result() == 200 && traces == 3));
}

TEST_CASE("a function that fails under a handler leaves none of its updates readable") {
  Runtime runtime({.cpus = 1, .log_level = LogLevel::off});
  const Variable first = counter("first", cpu(0));
  const Variable second = counter("second", cpu(0));
  const auto step = runtime.function([&](const Value& x) {
    assign_add(first, x + 1);
    assign_add(second, x / x);
  });
  const Tape tape;
  step(runtime.value(integer(4)));
  CHECK(read(runtime, first).get().elements<std::int64_t>()[0] == 5);
  step(runtime.value(integer(0)));
  check_error(read(runtime, first).future().wait(), Code::failed_precondition, {"first"});
}

TEST_CASE("a handler that throws between a function's updates leaves none of them readable") {
  struct Refuser : Handler {
    Values call(OpCall call, const Next& next) override {
      if (call.op == "AssignSub") throw Error(Code::unimplemented, "no such update");
      return next(std::move(call));
    }
  } refuser;
  Runtime runtime({.cpus = 1});
  const Variable first = counter("first", cpu(0));
  const Variable second = counter("second", cpu(0));
  const auto step =
      runtime.function([&](const Value& x) { assign_sub(second, assign_add(first, x)); });
  const Scope scope(refuser);
  check_error(status_of([&] { step(runtime.value(integer(1))); }), Code::unimplemented);
  check_error(read(runtime, first).future().wait(), Code::failed_precondition, {"no such update"});
}

TEST_CASE("a function notices a captured Value that held nothing") {
  Runtime runtime({.cpus = 1});
  Value bias;
  const auto step =
      runtime.function([&](const Value& x) { return bias.has_value() ? x + bias : x; });
  const Value x = floats(runtime, {1});
  CHECK(floats_of(step(x)) == Floats{1});
  bias = x;
  CHECK(floats_of(step(x)) == Floats{2});
}

TEST_CASE("a function notices a captured Value that an op refused") {
  Runtime runtime({.cpus = 1});
  Value bias;
  const auto step = runtime.function([&](const Value& x) {
    Value result = x;
    std::ignore = status_of([&] { result = neg(bias); });
    return result;
  });
  const Value x = floats(runtime, {1});
  CHECK(floats_of(step(x)) == Floats{1});
  bias = floats(runtime, {2});
  CHECK(floats_of(step(x)) == Floats{-2});
}

TEST_CASE("a function is not traced again while its captures stay, and then drops the old ones") {
  Runtime runtime({.cpus = 1});
  static constexpr float lent = 2;
  const auto released = std::make_shared<std::promise<void>>();
  Value rate =
      runtime.value(Tensor::borrow(&lent, DType::f32, {1}, [released] { released->set_value(); }));
  int traces = 0;
  const auto step = runtime.function([&](const Value& x) {
    ++traces;
    return x * rate + 1;
  });
  for (int round = 0; round < 3; ++round) {
    Value copy = rate;
    CHECK(floats_of(step(rate * copy)) == Floats{9});
    CHECK(floats_of(step(floats(runtime, {1, 2}))) == Floats{3, 5});
    CHECK(floats_of(step(copy)) == Floats{5});
    rate = copy;
    copy = {};
  }
  CHECK(traces == 2);
  rate = floats(runtime, {3});
  CHECK(floats_of(step(rate)) == Floats{10});
  CHECK(traces == 3);
  CHECK(released->get_future().wait_for(std::chrono::seconds(60)) == std::future_status::ready);
}

}  // namespace
}  // namespace rondo::test
