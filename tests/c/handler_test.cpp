#include <array>

#include "c/support.hpp"

namespace rondo::test {
namespace {

template <class Hook>
Owned<rondo_handler> handler_of(Hook& hook) {
  const rondo_handler_hooks hooks{.size = sizeof hooks, .call = through<Hook>, .data = &hook};
  Owned<rondo_handler> handler;
  ok(rondo_handler_create(&hooks, handler.out()));
  return handler;
}

TEST_CASE("a handler may forward, change, repeat, answer or fail a call") {
  const auto runtime = runtime_with(1);
  const auto a = value_of(runtime, {6, 8}), b = value_of(runtime, {2, 3});
  Owned<rondo_call> kept;
  auto hook = [&](rondo_handler* self, rondo_call* call) -> rondo_error* {
    rondo_call_parts parts{sizeof parts};
    TRY(rondo_call_inspect(call, &parts));
    const std::string name = parts.op;
    CHECK((std::string(parts.file) == "model.c" && parts.line == 7));
    if (name == "Mul") TRY(rondo_call_set_op(call, "Sub"));
    if (name == "Relu") return rondo_call_set_results(call, Inputs{b}.data(), 1);
    if (name == "Log") return rondo_error_create(RONDO_UNAVAILABLE, "not today");
    if (name == "Abs") return rondo_call_set_handler(call, self);
    if (name == "Exp") {
      rondo_retain(call);
      *kept.out() = call;
      return nullptr;
    }
    if (name == "Sub") {
      TRY(rondo_call_run(call));
      TRY(rondo_call_inspect(call, &parts));
      TRY(rondo_call_set_inputs(call, Inputs{parts.results[0], parts.inputs[1]}.data(), 2));
    }
    return rondo_call_run(call);
  };
  ok(in_scope(handler_of(hook), [&]() -> rondo_error* {
    CHECK(floats(op(runtime, "Add", {a, b})) == Floats{8, 11});
    CHECK(floats(op(runtime, "Mul", {a, b})) == Floats{4, 5});
    CHECK(floats(op(runtime, "Sub", {a, b})) == Floats{2, 2});
    CHECK(floats(op(runtime, "Relu", {a})) == Floats{2, 3});
    Owned<rondo_value> result;
    fails(try_op(runtime, "Log", {a}, result.out()), Code::unavailable, {"not today"});
    refused(try_op(runtime, "Abs", {a}, result.out()), {"a lent call"});
    refused(try_op(runtime, "Exp", {a}, result.out()), {"no results for Exp"});
    return nullptr;
  }));
  fails(rondo_call_run(kept), Code::failed_precondition, {"has returned"});
  CHECK(floats(op(runtime, "Mul", {a, b})) == Floats{12, 24});
}

TEST_CASE("a call meets its own handler, the scopes from the inside out, and the default") {
  std::string order;
  const auto noting = [&](char letter) {
    return [&order, letter](rondo_handler*, rondo_call* call) {
      order += letter;
      return rondo_call_run(call);
    };
  };
  std::array hooks{noting('c'), noting('i'), noting('o'), noting('d')};
  const auto runtime = runtime_with(1, handler_of(hooks[3]));
  const auto x = value_of(runtime, {1});
  Owned<rondo_call> call;
  ok(rondo_call_create(runtime, "Neg", Inputs{x}.data(), 1, RONDO_HERE, call.out()));
  ok(rondo_call_set_handler(call, handler_of(hooks[0])));
  ok(in_scope(handler_of(hooks[2]), [&] {
    return in_scope(handler_of(hooks[1]), [&] { return rondo_call_run(call); });
  }));
  ok(rondo_call_set_handler(call, nullptr));
  ok(rondo_call_run(call));
  CHECK(order == "ciodd");
}

// Keeps each value as its negative, which is right for sums only if both copies are made.
struct Negated {
  rondo_runtime* runtime;
  int cleaned = 0;

  static rondo_error* wrap(rondo_handler* self, rondo_value* inner, rondo_value** value) {
    TRY(rondo_handler_wrap(self, inner, [](void* held) { rondo_release(held); }, inner, value));
    rondo_retain(inner);
    return nullptr;
  }
  static rondo_value* inner_of(rondo_handler* self, rondo_value* value) {
    void* payload = nullptr;
    ok(rondo_handler_payload(self, value, &payload));
    return static_cast<rondo_value*>(payload);
  }
  static rondo_error* call(void*, rondo_handler* self, rondo_call* call) {
    rondo_call_parts parts{sizeof parts};
    TRY(rondo_call_inspect(call, &parts));
    const Inputs inner{inner_of(self, parts.inputs[0]), inner_of(self, parts.inputs[1])};
    TRY(rondo_call_set_inputs(call, inner.data(), 2));
    TRY(rondo_call_run(call));
    TRY(rondo_call_inspect(call, &parts));
    Owned<rondo_value> result;
    TRY(wrap(self, parts.results[0], result.out()));
    return rondo_call_set_results(call, Inputs{result}.data(), 1);
  }
  static rondo_error* copy_on(void* data, rondo_handler* self, rondo_value* value,
                              rondo_value** copy) {
    return wrap(self, op(static_cast<Negated*>(data)->runtime, "Neg", {value}), copy);
  }
  static rondo_error* copy_off(void* data, rondo_handler* self, rondo_value* value,
                               rondo_value** copy) {
    return try_op(static_cast<Negated*>(data)->runtime, "Neg", {inner_of(self, value)}, copy);
  }
};

TEST_CASE("a handler keeps values in its own form, and copies them on and off") {
  const auto runtime = runtime_with(1);
  Negated state{runtime};
  const rondo_handler_hooks hooks{
      sizeof hooks,      Negated::call, Negated::copy_on,
      Negated::copy_off, &state,        [](void* data) { ++static_cast<Negated*>(data)->cleaned; }};
  Owned<rondo_handler> handler;
  ok(rondo_handler_create(&hooks, handler.out()));
  const auto a = value_of(runtime, {1, 2}), b = value_of(runtime, {10, 20});
  Owned<rondo_value> sum;
  ok(in_scope(handler, [&] { return try_op(runtime, "Add", {a, b}, sum.out()); }));
  CHECK(Negated::inner_of(handler, a) == nullptr);
  CHECK(floats(Negated::inner_of(handler, sum)) == Floats{-11, -22});
  CHECK(floats(op(runtime, "Add", {sum, a})) == Floats{12, 24});

  CHECK(state.cleaned == 0);
  handler.reset();
  CHECK(state.cleaned == 1);
  Owned<rondo_tensor> tensor;
  fails(rondo_value_get(sum, 0, tensor.out()), Code::failed_precondition, {"outlived"});
}

TEST_CASE("a payload is cleaned up with its value, and needs copy_off to be read") {
  const auto runtime = runtime_with(3);
  const auto group = devices_of(runtime);
  const rondo_handler_hooks hooks{sizeof hooks};
  Owned<rondo_handler> handler;
  ok(rondo_handler_create(&hooks, handler.out()));
  int cleaned = 0;
  const std::array<rondo_type, 2> types{{{RONDO_I8}, {RONDO_I8}}};
  Owned<rondo_value> value;
  const auto wrap = [&](std::size_t count) {
    return rondo_handler_wrap_as(handler, &cleaned, count_up, runtime, group, types.data(), count,
                                 value.out());
  };
  refused(wrap(2), {"2 types"});
  ok(wrap(1));
  rondo_type type;
  ok(rondo_value_type(value, 2, &type));
  CHECK(type.dtype == RONDO_I8);
  Owned<rondo_value> result;
  fails(try_op(runtime, "Neg", {value}, result.out()), Code::unimplemented, {"set copy_off"});
  refused(rondo_parallel_pack(handler, nullptr, 3, result.out()), {"rondo_parallel_create"});
  CHECK(cleaned == 0);
  value.reset();
  CHECK(cleaned == 1);
}

// Gives the sum of the members' squares.
struct SumOfSquares {
  rondo_runtime* runtime;
  int traces = 0;
  int cleaned = 0;

  static rondo_error* body(void* data, rondo_value* const* x, rondo_value** results) {
    auto& self = *static_cast<SumOfSquares*>(data);
    ++self.traces;
    Owned<rondo_value> square;
    TRY(try_op(self.runtime, "Mul", {x[0], x[0]}, square.out()));
    return try_op(self.runtime, "AllReduce", {square}, results);
  }
};

TEST_CASE("the same calls run eagerly, traced and under a tape on the parallel device") {
  const auto runtime = runtime_with(2);
  Owned<rondo_handler> parallel;
  ok(rondo_parallel_create(devices_of(runtime), parallel.out()));
  const auto a = value_of(runtime, {1, 2}), b = value_of(runtime, {3, 5});
  Owned<rondo_value> x, eager, replayed, loss, gradient;
  refused(rondo_parallel_pack(parallel, Inputs{a}.data(), 1, x.out()), {"count is 1; give it 2"});
  ok(rondo_parallel_pack(parallel, Inputs{a, b}.data(), 2, x.out()));

  SumOfSquares state{runtime};
  const rondo_function_definition definition{
      sizeof definition, "squares", 1, 1, SumOfSquares::body, &state, [](void* data) {
        ++static_cast<SumOfSquares*>(data)->cleaned;
      }};
  Owned<rondo_function> function;
  ok(rondo_function_create(runtime, &definition, function.out()));
  ok(rondo_function_add(runtime, "step", function));
  ok(rondo_function_find(runtime, "step", function.out()));
  const Inputs arguments{x};
  ok(in_scope(parallel, [&]() -> rondo_error* {
    for (int replay = 0; replay < 3; ++replay)
      TRY(rondo_function_call(function, arguments.data(), 1, replayed.out(), 1));
    CHECK(state.traces == 1);
    TRY(SumOfSquares::body(&state, arguments.data(), eager.out()));
    return rondo_gradients(SumOfSquares::body, &state, arguments.data(), 1, loss.out(),
                           gradient.out());
  }));
  CHECK(floats(eager, 0) == Floats{10, 29});
  CHECK(floats(replayed, 1) == Floats{10, 29});
  CHECK(floats(loss, 1) == Floats{10, 29});
  // Both members' losses count, so it is twice 2x.
  std::array<rondo_value*, 2> parts{};
  ok(rondo_parallel_unpack(parallel, gradient, parts.data(), 2));
  CHECK(floats(parts[0]) == Floats{4, 8});
  CHECK(floats(parts[1]) == Floats{12, 20});
  for (rondo_value* part : parts) rondo_release(part);

  refused(rondo_function_call(function, nullptr, 0, eager.out(), 1), {"squares", "1 argument"});
  refused(rondo_function_call(function, arguments.data(), 1, nullptr, 0), {"result_count is 0"});
  function.reset();
  CHECK(state.cleaned == 0);
  ok(rondo_function_remove(runtime, "step"));
  CHECK(state.cleaned == 1);
  fails(rondo_function_find(runtime, "step", function.out()), Code::not_found, {"step"});
}

TEST_CASE("the gradient by an argument that the body ignores is zero, whatever its handle") {
  const auto runtime = runtime_with(1);
  auto square = [&](rondo_value* const* given, rondo_value** results) {
    return try_op(runtime, "Mul", {given[0], given[0]}, results);
  };
  const auto x = value_of(runtime, {3});
  Owned<rondo_value> loss;
  std::array<rondo_value*, 2> gradients{};
  ok(rondo_gradients(through<decltype(square)>, &square, Inputs{x, x}.data(), 2, loss.out(),
                     gradients.data()));
  CHECK(floats(gradients[0]) == Floats{6});
  CHECK(floats(gradients[1]) == Floats{0});
  for (rondo_value* gradient : gradients) rondo_release(gradient);
}

TEST_CASE("a function's body may take gradients, and must fill its results") {
  const auto runtime = runtime_with(1);
  auto square = [&](rondo_value* const* x, rondo_value** results) {
    return try_op(runtime, "Mul", {x[0], x[0]}, results);
  };
  auto body = [&](rondo_value* const* x, rondo_value** results) {
    return rondo_gradients(through<decltype(square)>, &square, x, 1, &results[0], &results[1]);
  };
  rondo_function_definition definition{sizeof definition,       nullptr, 1, 2,
                                       through<decltype(body)>, &body};
  Owned<rondo_function> function;
  ok(rondo_function_create(runtime, &definition, function.out()));
  std::array<rondo_value*, 3> results{};
  for (const float x : {3.0F, -5.0F}) {
    ok(rondo_function_call(function, Inputs{value_of(runtime, {x})}.data(), 1, results.data(), 2));
    CHECK(floats(results[0]) == Floats{x * x});
    CHECK(floats(results[1]) == Floats{2 * x});
    for (rondo_value* result : results) rondo_release(result);
  }
  definition.result_count = 3;
  ok(rondo_function_create(runtime, &definition, function.out()));
  refused(
      rondo_function_call(function, Inputs{value_of(runtime, {1})}.data(), 1, results.data(), 3),
      {"results[2] is null"});
}

}  // namespace
}  // namespace rondo::test
