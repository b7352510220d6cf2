// Functions and gradients, whose bodies are C functions.
#include "rondo/function.hpp"

#include <utility>

#include "c/handles.hpp"
#include "rondo/ops.hpp"
#include "runtime/eager/value_data.hpp"

struct rondo_function final : rondo::c::Holder<rondo::Function> {
  static constexpr const char* name = "rondo_function";
  explicit rondo_function(Content held) : Holder(name, std::move(held)) {}
};

using namespace rondo;
using namespace rondo::c;

namespace {

Values run_body(rondo_body body, void* data, const Values& arguments, std::size_t result_count) {
  References<rondo_value> lent(arguments);
  References<rondo_value> results(result_count);
  rethrow(body(data, lent.data(), results.data()));
  return contents(results.data(), result_count, "the body's results");
}

}  // namespace

rondo_error* rondo_function_create(rondo_runtime* runtime,
                                   const rondo_function_definition* definition,
                                   rondo_function** function) {
  return guarded([&] {
    auto& output = given(function, "function");
    const rondo_function_definition from = sized(&given(definition, "definition"), "definition");
    given(from.body, "definition.body");
    const auto host = std::make_shared<HostData>(from.data);
    const auto body = [host, code = from.body, count = from.result_count](const Values& arguments) {
      return run_body(code, host->data, arguments, count);
    };
    const Function made(runtime_of(runtime), body, from.name != nullptr ? from.name : "",
                        from.argument_count);
    output = make<rondo_function>(made).release();
    host->cleanup = from.cleanup;
  });
}

rondo_error* rondo_function_call(const rondo_function* function, rondo_value* const* arguments,
                                 size_t argument_count, rondo_value** results,
                                 size_t result_count) {
  return guarded([&] {
    list(results, result_count, "results");
    const Values values =
        given(function, "function").content(contents(arguments, argument_count, "arguments"));
    if (values.size() != result_count) {
      throw Misuse("result_count is {}; give it the definition's {}. The function has been run",
                   result_count, values.size());
    }
    References<rondo_value>(values).hand_over(results);
  });
}

rondo_error* rondo_function_add(rondo_runtime* runtime, const char* name,
                                const rondo_function* function) {
  return guarded([&] {
    runtime_of(runtime).add_function(text(name, "name"), given(function, "function").content);
  });
}

rondo_error* rondo_function_find(const rondo_runtime* runtime, const char* name,
                                 rondo_function** function) {
  return guarded([&] {
    auto& output = given(function, "function");
    output = make<rondo_function>(runtime_of(runtime).find_function(text(name, "name"))).release();
  });
}

rondo_error* rondo_function_remove(rondo_runtime* runtime, const char* name) {
  return guarded([&] { runtime_of(runtime).remove_function(text(name, "name")); });
}

rondo_error* rondo_gradients(rondo_body body, void* data, rondo_value* const* arguments,
                             size_t count, rondo_value** loss, rondo_value** gradients) {
  return guarded([&] {
    auto& output = given(loss, "loss");
    list(gradients, count, "gradients");
    Values by = contents(arguments, count, "arguments");
    Tape tape;
    // So the tape knows each apart: one that is given twice, or that the body ignores.
    const auto seen = [](const Value& value) {
      Site site = site_named("rondo_gradients");
      site.placement = value.placement();
      return identity(value, site);
    };
    for (Value& value : by) {
      Value apart = seen(value);
      // A variable's value stays one with the body's own reads of it.
      if (!ValueData::of(value).version) value = std::move(apart);
    }
    auto result = make<rondo_value>(seen(run_body(&given(body, "body"), data, by, 1)[0]));
    References<rondo_value>(tape.gradients(result->content, by, site_named("rondo_gradients")))
        .hand_over(gradients);
    output = result.release();
  });
}
