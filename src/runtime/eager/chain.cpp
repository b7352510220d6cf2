#include "runtime/eager/chain.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/gradient_reads.hpp"
#include "runtime/eager/call_log.hpp"
#include "runtime/eager/tracer.hpp"
#include "runtime/eager/value_data.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

using detail::HandlerFrame;

[[noreturn, gnu::noinline]] void rethrow_from_call(const SourceLine& source, std::string_view op,
                                                   const Error& error) {
  throw Error(with_context(fmt::format("{}: {}", to_string(source), op), error.status()));
}

bool is_running(const Handler& handler) {
  for (const HandlerFrame* frame = locals().handlers; frame != nullptr; frame = frame->outer) {
    if (frame->handler == &handler && frame->is_running) return true;
  }
  return false;
}

// Copies the inputs off the handlers that the call has passed. Gives an owner that it would miss.
Handler* settle_owners(Engine& engine, OpCall& call) try {
  for (Value& input : call.inputs) {
    Handler* owner = ValueData::owner_of(input);
    for (; owner != nullptr && is_running(*owner); owner = ValueData::owner_of(input))
      input = copied_off(input);
    ValueData::of(input).check_belongs_to(engine);
    if (owner != nullptr && !find_handler(engine, [&](Handler& each) { return &each == owner; }))
      return owner;
  }
  return nullptr;
} catch (const Error& error) {
  rethrow_from_call(call.source, call.op, error);
}

[[gnu::noinline]] void log_call(Engine& engine, const CallView& call, const CallResults& results) {
  if (!engine.eager().stops_gradient(call.op))
    CallLog::add(copies_of(call.inputs), {}, CallResults(results).all());
}

// All that a warm call does in this folder is inlined here, since entering and leaving functions
// would take a fifth of its time. The rest is marked `noinline`.
[[gnu::flatten]] CallResults execute_call(Engine& engine, const CallView& call) {
  CallResults results = engine.eager().execute(engine, call);
  if (call.attributes.begin() != call.attributes.end()) {
    if (const auto version = version_given(engine, call.op, call.attributes))
      ValueData::of(results.first).version = version;
  }
  if (CallLog::is_open()) log_call(engine, call, results);
  return results;
}

// Whether `dispatch` would find no handler for the call, and no fault in its inputs.
bool goes_straight_through(Engine& engine, InputRefs inputs) noexcept {
  for (const detail::InputRef& input : inputs) {
    const ValueData* const data = ValueData::find(*input.value);
    if (data == nullptr || data->owner || !data->form->belongs_to(engine)) return false;
  }
  return locals().handlers == nullptr && engine.eager().default_handler() == nullptr;
}

[[gnu::noinline]] CallResults dispatch_copy(Engine& engine, const CallView& call,
                                            Handler* handler) {
  std::optional<Scope> scope;
  if (handler != nullptr) scope.emplace(*handler);
  CallResults results;
  for (Value& result : dispatch(engine, call.copy())) results.add(std::move(result));
  return results;
}

std::shared_ptr<Engine> engine_of(InputRefs inputs, std::string_view op, const Site& site) try {
  if (inputs.empty())
    refuse("it is given no inputs; an op that takes none must be given a runtime");
  return ValueData::of(*inputs[0].value).live_engine();
} catch (const Error& error) {
  rethrow_from_call(site.source, op, error);
}

Value first_result_of(Engine& engine, std::string_view op, InputRefs inputs,
                      const Attributes& attributes, const Site& site) {
  CallResults results =
      make_call(engine, {op, inputs, attributes, site.placement, site.source}, site.handler);
  return results.count == 0 ? first_of({}, op, site.source) : std::move(results.first);
}

}  // namespace

Handler* find_handler(Engine& engine, FunctionRef<bool(Handler&)> is_wanted) {
  const auto fits = [&](Handler& each) { return !is_running(each) && is_wanted(each); };
  for (const HandlerFrame* frame = locals().handlers; frame != nullptr; frame = frame->outer) {
    if (fits(*frame->handler)) return frame->handler;
  }
  Handler* const last = engine.eager().default_handler();
  return last != nullptr && fits(*last) ? last : nullptr;
}

Value copied_off(const Value& value) {
  Handler& owner = *ValueData::owner_of(value);
  const Running running(owner);
  Value copy = owner.copy_off(value);
  if (owner.payload(copy) != nullptr)
    fail(Code::internal, "a handler's copy_off gave a value that the same handler has wrapped");
  const ValueData& data = ValueData::of(value);
  if (data.inner() == &ValueData::of(copy)) data.equals_payload = true;
  return copy;
}

Values dispatch(Engine& engine, OpCall call) {
  if (Handler* const missed = settle_owners(engine, call)) {
    const Scope scope(*missed);
    return dispatch(engine, std::move(call));
  }
  Handler* const handler = find_handler(engine, [](Handler&) { return true; });
  if (handler == nullptr) {
    const InputList inputs(call.inputs);
    return execute_call(engine, {call.op, inputs, call.attributes, call.placement, call.source})
        .all();
  }
  const Running running(*handler);
  for (Value& input : call.inputs) {
    if (handler->payload(input) == nullptr) input = handler->copy_on(input);
  }
  return handler->call(std::move(call), Next(engine, locals().handlers));
}

[[gnu::noinline]] std::optional<VariableVersion> version_given(Engine& engine, std::string_view op,
                                                               const Attributes& attributes) {
  const auto* const variable = attributes.find<Variable>("variable");
  if (variable == nullptr || !engine.eager().registry().find(op)->gives_variable)
    return std::nullopt;
  Tracer* const tracer = Tracer::current();
  return tracer != nullptr ? tracer->version_of(*variable)
                           : engine.variables().version_of(*variable);
}

Values Next::operator()(OpCall call) const {
  const UsingFrames rest(frames_);
  return dispatch(*engine_, std::move(call));
}

CallResults make_call(Engine& engine, const CallView& call, Handler* handler) {
  return handler == nullptr && goes_straight_through(engine, call.inputs)
             ? execute_call(engine, call)
             : dispatch_copy(engine, call, handler);
}

// NOLINTBEGIN(performance-unnecessary-value-param): callers give temporaries
Values call_op(std::string op, Values inputs, Attributes attributes, const Site& site) {
  const InputList refs(inputs);
  return make_call(*engine_of(refs, op, site), {op, refs, attributes, site.placement, site.source},
                   site.handler)
      .all();
}

Values call_op(Runtime& runtime, std::string op, Values inputs, Attributes attributes,
               const Site& site) {
  const InputList refs(inputs);
  return make_call(Engine::of(runtime), {op, refs, attributes, site.placement, site.source},
                   site.handler)
      .all();
}

Value detail::first_result(std::string_view op, std::initializer_list<InputRef> inputs,
                           Attributes attributes, const Site& site) {
  // Copying a value tells a trace that its body uses it, even if the call is then refused.
  if (Tracer::current() != nullptr)
    return first_result(op, copies_of(inputs), std::move(attributes), site);
  return first_result_of(*engine_of(inputs, op, site), op, inputs, attributes, site);
}

Value detail::first_result(std::string_view op, Values inputs, Attributes attributes,
                           const Site& site) {
  const InputList refs(inputs);
  return first_result_of(*engine_of(refs, op, site), op, refs, attributes, site);
}

Value detail::first_result(Runtime& runtime, std::string_view op, Values inputs,
                           Attributes attributes, const Site& site) {
  return first_result_of(Engine::of(runtime), op, InputList(inputs), attributes, site);
}
// NOLINTEND(performance-unnecessary-value-param)

std::string to_string(const SourceLine& source) {
  return source.line != 0 ? fmt::format("{}:{}", source.file, source.line)
                          : std::string(source.file.empty() ? "a call" : source.file);
}

Value first_of(Values results, std::string_view op, const SourceLine& source) {
  if (results.empty())
    fail(Code::internal, "{}: {}: a handler gave no result", to_string(source), op);
  return std::move(results[0]);
}

const Value& result_of(const std::vector<Values>& results, const ValueRef& which) {
  const Values& given = results[which.node];
  if (which.result >= given.size()) {
    fail(Code::internal, "a handler gave {} for an op that has more",
         counted(given.size(), "result"));
  }
  return given[which.result];
}

Values RecordedCall::replay(Engine& engine, const std::vector<Values>& results) const {
  OpCall made = call;
  for (const ValueRef& input : inputs) {
    Value value = result_of(results, input);
    if (input.component) {
      value = first_of(dispatch(engine, {"Identity", {value}, {}, *input.component, call.source}),
                       "Identity", call.source);
    }
    made.inputs.push_back(std::move(value));
  }
  return dispatch(engine, std::move(made));
}

}  // namespace rondo
