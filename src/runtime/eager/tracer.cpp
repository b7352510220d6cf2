#include "runtime/eager/tracer.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_nested_calls = 64;

}  // namespace

Trace::Trace(Engine& engine, const std::string& name, const Function::Body& body,
             const Values& arguments, ParallelDevice* parallel) {
  Recording recording(engine, name);
  Tracer tracer(engine, *this, recording);
  const UsingFrames none(nullptr);
  const Scope tracing(tracer);
  std::optional<Scope> placing;
  if (parallel != nullptr) placing.emplace(*parallel);

  Values stand_ins;
  for (const Value& argument : arguments) stand_ins.push_back(tracer.stand_in_for(argument));
  std::vector<ValueRef> results;
  for (const Value& result : body(stand_ins)) results.push_back(tracer.node_of(result));
  calls.resize(recording.builder().size());
  planned.emplace(std::move(recording), results);
}

Values Trace::replay(Engine& engine, const Values& arguments) const {
  std::vector<Values> results;
  results.reserve(calls.size());
  auto capture = captured.begin();
  for (const std::optional<RecordedCall>& call : calls) {
    const std::size_t node = results.size();
    results.push_back(call ? call->replay(engine, results)
                           : Values{node < arguments.size() ? arguments[node] : *capture++});
  }
  Values outputs;
  for (const ValueRef& output : planned->graph().outputs())
    outputs.push_back(result_of(results, output));
  return outputs;
}

Value Tracer::wrap_node(const ValueRef& node) {
  return ValueData::wrapped(*this, node, engine_.weak_from_this(), recording_.form_of(node));
}

Value Tracer::stand_in_for(const Value& value) { return wrap_node(recording_.add_input(value)); }

ValueRef Tracer::node_of(Value value) {
  while (payload(value) == nullptr && ValueData::owner_of(value) != nullptr)
    value = copied_off(value);
  if (const auto* node = std::any_cast<ValueRef>(payload(value))) return *node;
  const ValueData* const data = &ValueData::of(value);
  if (!captures_.contains(data)) {
    captures_[data] = recording_.add_input(value);
    trace_.captured.push_back(value);
  }
  return captures_[data];
}

Values Tracer::call_nested(const Function::Body& body, const Values& arguments) {
  if (depth_ == most_nested_calls) {
    fail(Code::resource_exhausted,
         "functions are nested {} deep; a trace cannot hold one that calls itself without end",
         most_nested_calls);
  }
  const std::unique_ptr<std::size_t, void (*)(std::size_t*)> nesting(
      &++depth_, [](std::size_t* depth) { --*depth; });
  return body(arguments);
}

Values Tracer::call(OpCall call, const Next& next) {
  if (next.engine_ != &engine_)
    refuse("{}: a function may call only its own runtime's ops", to_string(call.source));
  std::vector<ValueRef> inputs;
  for (const Value& input : std::exchange(call.inputs, {})) inputs.push_back(node_of(input));
  // The name sets each random op's numbers apart.
  const std::size_t node = recording_.builder().size();
  Values results;
  for (const ValueRef& result :
       recording_.add_call(call, inputs, fmt::format("{}_{}", lower_case(call.op), node)))
    results.push_back(wrap_node(result));

  if (trace_.files.empty() || trace_.files.back() != call.source.file)
    trace_.files.emplace_back(call.source.file);
  call.source.file = trace_.files.back();
  trace_.calls.resize(node);
  trace_.calls.emplace_back(RecordedCall{std::move(call), std::move(inputs)});
  return results;
}

Value Tracer::copy_off(const Value& /*value*/) {
  fail(
      Code::failed_precondition,
      "a value has no elements while its function is being traced; return it, and read the result");
}

}  // namespace rondo
