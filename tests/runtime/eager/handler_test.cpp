#include <functional>

#include "runtime/eager/values.hpp"

namespace rondo::test {
namespace {

class Scripted : public Handler {
 public:
  using Script = std::function<Values(OpCall, const Next&)>;
  explicit Scripted(Script script) : script_(std::move(script)) {}
  Values call(OpCall call, const Next& next) override { return script_(std::move(call), next); }

 private:
  Script script_;
};

// Keeps a value as its negation, and counts what crosses.
class Mirrored : public Handler {
 public:
  Values call(OpCall call, const Next& next) override {
    if (call.op != "Add") return next(std::move(call));
    for (Value& input : call.inputs) input = std::any_cast<Value>(*payload(input));
    const Value sum = next(std::move(call))[0];
    return {wrap(sum, sum)};
  }
  Value copy_on(const Value& value) override {
    ++ons;
    return wrap(neg(value), value);
  }
  Value copy_off(const Value& value) override {
    ++offs;
    return neg(Handler::copy_off(value));
  }

  int ons = 0;
  int offs = 0;
};

TEST_CASE("a handler sees a call's name, attributes, inputs and line") {
  Runtime runtime({.cpus = 2});
  OpCall seen;
  Scripted spy([&](const OpCall& call, const Next& next) { return next(seen = call); });
  const Value x = floats(runtime, {1, 2});
  CHECK(floats_of(softmax(x * 0, 0, spy)) == Floats{0.5, 0.5});
  CHECK(seen.source.line == std::source_location::current().line() - 1);
  CHECK(seen.op == "Softmax");
  CHECK(seen.attributes.get<std::int64_t>("axis") == 0);
  CHECK(floats_of(seen.inputs.at(0)) == Floats{0, 0});
}

TEST_CASE("a handler may change, repeat, answer or refuse a call") {
  Runtime runtime({.cpus = 1});
  const Value x = floats(runtime, {3});
  Scripted change([](OpCall call, const Next& next) {
    call.op = "Mul";
    return next(std::move(call));
  });
  Scripted repeat([](OpCall call, const Next& next) {
    call.inputs[0] = next(call)[0];
    return next(std::move(call));
  });
  Scripted answer([](const OpCall& call, const Next&) { return Values{call.inputs[0] - 1}; });
  Scripted mute([](const OpCall&, const Next&) { return Values(); });
  CHECK(floats_of(add(x, 4, change)) == Floats{12});
  CHECK(floats_of(add(x, 4, repeat)) == Floats{11});
  CHECK(floats_of(add(x, 4, answer)) == Floats{2});
  check_error(status_of([&] { add(x, 4, mute); }), Code::internal, {"Add", "no result"});
  CHECK(floats_of(x + 4) == Floats{7});
}

TEST_CASE("a call goes to its site's handler, the scopes from the inside out, and the default") {
  std::string notes;
  Runtime runtime({.cpus = 1, .handler = std::make_shared<Witness>(notes, "default:")});
  Witness outer(notes, "outer:");
  Witness inner(notes, "inner:");
  Witness site(notes, "site:");
  const Value x = floats(runtime, {1});
  std::optional<Scope> first(std::in_place, outer);
  {
    const Scope second(inner);
    neg(x, site);
    first.reset();
    abs(x);
  }
  relu(x);
  CHECK(notes == "site:Neg inner:Neg outer:Neg default:Neg inner:Abs default:Abs default:Relu ");
}

TEST_CASE("a handler's own calls go to the rest of the chain, and a callback's to none of it") {
  Runtime runtime({.cpus = 1});
  std::string notes;
  Witness outer(notes);
  Scripted by_negation(
      [](const OpCall& call, const Next&) { return Values{call.inputs[0] + neg(call.inputs[1])}; });
  const Scope seen(outer);
  const Value x = floats(runtime, {5});
  CHECK(floats_of(sub(x, 2, by_negation)) == Floats{3});
  x.future().then([&](const Tensors&) { relu(x); }).get();
  CHECK(notes == "Neg Add ");
}

TEST_CASE("values in a handler's own form carry it along, and are copied off for others") {
  Runtime runtime({.cpus = 1});
  std::optional<Mirrored> mirrored(std::in_place);
  const Value x = floats(runtime, {1, 2});
  const Value doubled = add(x, x, *mirrored);
  const Value sum = doubled + doubled;
  REQUIRE(mirrored->payload(sum) != nullptr);
  CHECK(mirrored->payload(x) == nullptr);
  CHECK(sum.type() == x.type());
  CHECK(floats_of(std::any_cast<Value>(*mirrored->payload(sum))) == Floats{-4, -8});
  CHECK((mirrored->ons == 2 && mirrored->offs == 0));

  CHECK(floats_of(sum) == Floats{4, 8});
  CHECK(floats_of(relu(sum)) == Floats{4, 8});
  CHECK(mirrored->offs == 2);

  Mirrored outer;
  {
    const Scope scope(outer);
    CHECK(floats_of(sum + x) == Floats{5, 10});
  }
  mirrored.reset();
  check_error(status_of([&] { relu(sum); }), Code::failed_precondition, {"outlived"});
}

TEST_CASE("a million values that wrap one another can be dropped") {
  Runtime runtime({.cpus = 1});
  const Mirrored handler;
  const Value first = floats(runtime, {1});
  const auto is_alive = std::make_shared<bool>();
  Value last = handler.wrap(is_alive, runtime, cpu(0), {first.type()});
  for (int step = 0; step < 1'000'000; ++step) last = handler.wrap(last, first);
  last = {};
  CHECK(is_alive.use_count() == 1);
}

TEST_CASE("the parallel device runs each op on every member, with collectives among them") {
  Runtime runtime({.cpus = 3});
  ParallelDevice parallel(Group("pair", {cpu(2), cpu(1)}));
  const Value packed = parallel.pack({floats(runtime, {1, 2}), floats(runtime, {30})});
  const Value single = floats(runtime, {100});
  const Variable total({.name = "total", .shapes = {{1}}, .values = {Tensor::scalar(0.5F)}});
  const Scope scope(parallel);

  const Value rank = cast(replica_id(runtime), DType::f32);
  const Values parts = parallel.unpack(all_gather(packed * single) + rank + read(runtime, total));
  CHECK(parts[0].placement() == cpu(2));
  CHECK(floats_of(parts[0]) == Floats{100.5, 200.5, 3000.5});
  CHECK(floats_of(parts[1]) == Floats{101.5, 201.5, 3001.5});
  CHECK(floats_of(all_reduce(single), 1) == Floats{200});
  CHECK(neg(single, cpu(0)).placement() == cpu(0));

  check_error(status_of([&] { all_reduce(packed); }), Code::invalid_argument, {"f32[2]", "f32[1]"});
  check_error(status_of([&] { return parallel.pack({single}); }), Code::invalid_argument,
              {"one input a member"});
  check_error(status_of([&] { return parallel.unpack(single); }), Code::invalid_argument, {"pair"});
}

TEST_CASE("a handler that gives too few results is named, in a function and in pack too") {
  struct Silent : Handler {
    Values call(OpCall /*call*/, const Next& /*next*/) override { return {}; }
  } silent;
  Runtime runtime({.cpus = 1});
  const ParallelDevice parallel(runtime.devices());
  const Value x = floats(runtime, {1});
  const auto square = runtime.function([](const Value& each) { return each * each; });
  const Scope scope(silent);
  check_error(status_of([&] { return square(x); }), Code::internal, {"a handler gave"});
  check_error(status_of([&] { return parallel.pack({x}); }), Code::internal, {"a handler gave"});
}

}  // namespace
}  // namespace rondo::test
