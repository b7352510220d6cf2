#include "rondo/function.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/recent_cache.hpp"
#include "core/text.hpp"
#include "graph/graph_data.hpp"
#include "graph/keys.hpp"
#include "runtime/eager/tracer.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

template <class Kind>
Kind* find_of_kind(Engine& engine) {
  return static_cast<Kind*>(
      find_handler(engine, [](Handler& each) { return dynamic_cast<Kind*>(&each) != nullptr; }));
}

bool must_show_each_op(Engine& engine, const Values& arguments) {
  return find_handler(
             engine,
             [](Handler& each) { return dynamic_cast<ParallelDevice*>(&each) == nullptr; }) ||
         std::ranges::any_of(arguments, ValueData::owner_of);
}

}  // namespace

class Function::State {
 public:
  State(Engine& engine, Body code, std::string name, std::optional<std::size_t> argument_count)
      : body(std::move(code)),
        engine_(engine.weak_from_this()),
        name_(name.empty() ? "function" : std::move(name)),
        argument_count_(argument_count) {}

  /// Throws unless it can be called with these.
  [[nodiscard]] std::shared_ptr<Engine> engine_for(const Values& arguments) const try {
    std::shared_ptr<Engine> engine = engine_.lock();
    if (!engine) throw Error(runtime_has_ended());
    if (argument_count_ && arguments.size() != *argument_count_) {
      refuse("it takes {}, but is given {}", counted(*argument_count_, "argument"),
             arguments.size());
    }
    for (const Value& argument : arguments) ValueData::of(argument).check_belongs_to(*engine);
    return engine;
  } catch (const Error& error) {
    throw Error(with_context(name_, error.status()));
  }

  std::shared_ptr<const Trace> trace_for(Engine& engine, const Values& arguments) {
    auto* const parallel = find_of_kind<ParallelDevice>(engine);
    std::string key = std::to_string(arguments.size()) + ' ';
    for (const Value& argument : arguments) key += ValueData::of(argument).form->key;
    if (parallel != nullptr) append_key(key, Placement(parallel->group()));
    traces_.erase_if([](const Trace& trace) { return trace.is_stale(); });
    const auto fits = [&](const Trace& trace) {
      return trace.key == key && trace.fits(engine, arguments);
    };
    if (auto known = traces_.find(this, fits)) return known;

    const std::shared_ptr<const Trace> latest = traces_.find(this);
    auto trace = std::make_shared<Trace>(engine, name_, body, arguments, parallel, latest.get());
    trace->key = std::move(key);
    traces_.insert(this, trace);
    return trace;
  }

  void note_throw() const noexcept {
    if (const auto engine = engine_.lock()) engine->note_local_throw();
  }

  const Body body;

 private:
  std::weak_ptr<Engine> engine_;
  std::string name_;
  std::optional<std::size_t> argument_count_;
  RecentCache<const State*, Trace> traces_{1, max_traces};
};

Function::Function(Runtime& runtime, Body body, std::string name,
                   std::optional<std::size_t> argument_count) {
  if (!body) refuse("a function needs a body");
  state_ = std::make_shared<State>(Engine::of(runtime), std::move(body), std::move(name),
                                   argument_count);
}

Values Function::operator()(const Values& arguments) const {
  watch_.note_use();
  std::shared_ptr<Engine> engine;
  std::shared_ptr<const Trace> trace;
  try {
    engine = state_->engine_for(arguments);
    if (auto* const tracer = find_of_kind<Tracer>(*engine))
      return tracer->call_nested(state_->body, arguments);
    trace = state_->trace_for(*engine, arguments);
  } catch (...) {
    // The other processes may have made the call, and must not meet this one's next in its place.
    if (Tracer::current() == nullptr) state_->note_throw();
    throw;
  }
  return must_show_each_op(*engine, arguments) ? trace->replay(*engine, arguments)
                                               : trace->run(*engine, arguments);
}

Graph Function::graph(const Values& arguments) const {
  const std::shared_ptr<Engine> engine = state_->engine_for(arguments);
  const std::shared_ptr<const Trace> trace = state_->trace_for(*engine, arguments);
  const Graph& traced = trace->planned->graph();
  Recording whole(*engine, traced.name());
  std::vector<ValueRef> inputs;
  for (const Value& argument : arguments) inputs.push_back(whole.add_input(argument));
  for (const Value& value : trace->captured) {
    const Tensors components = value.future().get();
    Attributes attributes{{"dtype", value.type().dtype}};
    value.placement().group() != nullptr ? attributes.set("values", components)
                                         : attributes.set("value", components[0]);
    inputs.push_back(whole.builder().add({.name = fmt::format("captured_{}", inputs.size()),
                                          .op = "Constant",
                                          .attributes = std::move(attributes),
                                          .placement = value.placement()}));
  }
  for (const ValueRef& output : whole.builder().add_copy(traced, inputs))
    whole.builder().output(output);
  return std::move(whole.builder()).build();
}

}  // namespace rondo
