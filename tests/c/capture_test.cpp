// What a body takes from its data, and not from its arguments.
#include "c/support.hpp"

namespace rondo::test {
namespace {

TEST_CASE("a function is traced again once a value that its body used has been released") {
  const auto runtime = runtime_with(1);
  auto rate = value_of(runtime, {2});
  int traces = 0;
  auto body = [&](rondo_value* const* x, rondo_value** results) {
    ++traces;
    return try_op(runtime, "Mul", {x[0], rate}, results);
  };
  const rondo_function_definition definition{sizeof definition,       nullptr, 1, 1,
                                             through<decltype(body)>, &body};
  Owned<rondo_function> function;
  ok(rondo_function_create(runtime, &definition, function.out()));
  const auto step = [&] {
    Owned<rondo_value> result;
    ok(rondo_function_call(function, Inputs{value_of(runtime, {10})}.data(), 1, result.out(), 1));
    return floats(result);
  };
  CHECK(step() == Floats{20});
  CHECK(step() == Floats{20});
  CHECK(traces == 1);
  *rate.out() = value_of(runtime, {3}).take();
  CHECK(step() == Floats{30});
}

TEST_CASE("the gradient by a variable's value counts the body's own reads of it") {
  const auto runtime = runtime_with(1);
  const auto start = tensor_of({3});
  rondo_tensor* const values = start;
  rondo_variable_options options{sizeof options};
  options.values = &values;
  options.value_count = 1;
  Owned<rondo_variable> variable;
  ok(rondo_variable_create(&options, variable.out()));
  const std::vector<rondo_attribute> named{
      {.name = "variable", .kind = RONDO_ATTRIBUTE_VARIABLE, .variable = variable}};
  auto body = [&](rondo_value* const* x, rondo_value** results) {
    return try_op(runtime, "Mul", {x[0], op(runtime, "Read", {}, named)}, results);
  };
  Owned<rondo_value> loss, gradient;
  ok(rondo_gradients(through<decltype(body)>, &body, Inputs{op(runtime, "Read", {}, named)}.data(),
                     1, loss.out(), gradient.out()));
  CHECK(floats(gradient) == Floats{6});
}

}  // namespace
}  // namespace rondo::test
