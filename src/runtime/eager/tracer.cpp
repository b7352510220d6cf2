#include "runtime/eager/tracer.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/gradient_reads.hpp"
#include "runtime/eager/call_log.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_nested_calls = 64;

// The count spares each copy of a Value the look through the handlers. Relaxed: a thread needs to
// see only its own tracers.
constinit std::atomic<std::size_t> live_tracers = 0;

std::vector<ValueRef> trace_body(Trace& trace, Tracer& tracer, const Function::Body& body,
                                 const Values& arguments, ParallelDevice* parallel) {
  const UsingFrames none(nullptr);
  const Scope tracing(tracer);
  std::optional<Scope> placing;
  if (parallel != nullptr) placing.emplace(*parallel);

  Values stand_ins;
  for (const Value& argument : arguments) stand_ins.push_back(tracer.stand_in_for(argument));
  std::vector<ValueRef> results;
  for (const Value& result : body(stand_ins)) {
    const std::optional<VariableVersion>& version = ValueData::of(result).version;
    for (const Variable& variable : trace.variables) {
      if (version == tracer.version_of(variable))
        trace.variable_results.emplace(results.size(), variable);
    }
    results.push_back(tracer.node_of(result));
  }
  return results;
}

std::vector<std::pair<std::size_t, std::size_t>> aliases_among(Engine& engine, const Trace& trace,
                                                               const Values& arguments) {
  std::vector<std::pair<std::size_t, std::size_t>> aliases;
  const auto has_version = [](const Value& value) {
    return ValueData::of(value).version.has_value();
  };
  if (std::ranges::none_of(arguments, has_version) &&
      std::ranges::none_of(trace.captured, has_version)) {
    return aliases;
  }
  std::map<VariableVersion, std::size_t> firsts;
  std::size_t place = 0;
  const auto add = [&](const std::optional<VariableVersion>& version) {
    const std::size_t first = version ? firsts.try_emplace(*version, place).first->second : place;
    if (first != place) aliases.emplace_back(first, place);
    ++place;
  };
  for (const Variable& variable : trace.variables) add(engine.variables().version_of(variable));
  for (const Value& value : arguments) add(ValueData::of(value).version);
  for (const Value& value : trace.captured) add(ValueData::of(value).version);
  return aliases;
}

std::vector<Variable> written_by(const Graph& graph) {
  std::vector<Variable> written;
  for (const Node& node : GraphData::of(graph)->nodes) {
    if (node.writes_variable() && std::ranges::count(written, *node.variable) == 0)
      written.push_back(*node.variable);
  }
  return written;
}

// A call that misses its update leaves only its own variable unreadable. This run reads all that
// the graph writes and then assigns each to itself, so it passes that on to the others, as it does
// a failure of its input.
PlannedCall plan_guard(Engine& engine, const std::string& name,
                       const std::vector<Variable>& written, const Value& input) {
  Recording recording(engine, name);
  const ValueRef start = recording.add_input(input);
  GraphBuilder& builder = recording.builder();
  std::vector<ValueRef> reads;
  reads.reserve(written.size());
  for (const Variable& each : written)
    reads.push_back(
        builder.add({.op = "Read", .attributes = {{"variable", each}}, .after = {start}}));
  // Each waits for the one before it, and the first for all the reads.
  std::vector<ValueRef> after = reads;
  for (std::size_t index = 0; index < written.size(); ++index) {
    after = {builder.add({.op = "Assign",
                          .inputs = {reads[index]},
                          .attributes = {{"variable", written[index]}},
                          .after = after})};
  }
  PlannedCall guard(std::move(recording), {});
  guard.keep_versions();
  return guard;
}

}  // namespace

Trace::Trace(Engine& engine, const std::string& name, const Function::Body& body,
             const Values& arguments, ParallelDevice* parallel, const Trace* earlier) {
  Recording recording(engine, name);
  Tracer tracer(engine, *this, recording);
  const std::vector<ValueRef> results = trace_body(*this, tracer, body, arguments, parallel);
  if (aliases) aliases = aliases_among(engine, *this, arguments);
  calls.resize(recording.builder().size());
  planned.emplace(std::move(recording), results, earlier != nullptr ? &*earlier->planned : nullptr);
  written_ = written_by(planned->graph());
  // Watches that have ended by now were the body's own, or the recording's.
  std::erase_if(watches, [](const auto& watch) { return watch.expired(); });
  const std::set<std::weak_ptr<const void>, std::owner_less<>> distinct(watches.begin(),
                                                                        watches.end());
  watches = {distinct.begin(), distinct.end()};
}

bool Trace::is_stale() const noexcept {
  return std::ranges::any_of(watches, [](const auto& watch) { return watch.expired(); });
}

bool Trace::fits(Engine& engine, const Values& arguments) const {
  return !aliases || aliases == aliases_among(engine, *this, arguments);
}

Values Trace::run(Engine& engine, const Values& arguments) const {
  Values inputs = arguments;
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  const bool is_logged = CallLog::is_open();
  std::vector<VariableVersion> reads;
  if (is_logged) {
    for (const Variable& variable : variables)
      reads.push_back(engine.variables().version_of(variable));
  }
  Values results = planned->run(engine, InputList(inputs)).all();
  for (const auto& [place, variable] : variable_results)
    ValueData::of(results[place]).version = engine.variables().version_of(variable);
  if (is_logged) CallLog::add(inputs, reads, results);
  return results;
}

Values Trace::replay(Engine& engine, const Values& arguments) const {
  std::vector<Values> results;
  results.reserve(calls.size());
  auto capture = captured.begin();
  bool has_written = false;
  try {
    for (const std::optional<RecordedCall>& call : calls) {
      const std::size_t node = results.size();
      results.push_back(call ? call->replay(engine, results)
                             : Values{node < arguments.size() ? arguments[node] : *capture++});
      has_written = has_written || GraphData::of(planned->graph())->nodes[node].writes_variable();
    }
  } catch (...) {
    if (has_written) guard_writes(engine, caught_status());
    throw;
  }
  if (has_written) guard_writes(engine, {});
  Values outputs;
  for (const ValueRef& output : planned->graph().outputs())
    outputs.push_back(result_of(results, output));
  return outputs;
}

void Trace::guard_writes(Engine& engine, const Status& thrown) const {
  if (written_.size() < 2) return;
  Value input = ValueData::literal(engine, Tensor::scalar(false), written_[0].options().placement);
  std::call_once(guard_made_,
                 [&] { guard_ = plan_guard(engine, planned->graph().name(), written_, input); });
  if (!thrown.ok()) {
    // As `cancelled` it is not logged: the caller has the exception.
    const ValueData& data = ValueData::of(input);
    input = ValueData::output_of(
        data.form, failed_future<Outputs>({Code::cancelled, thrown.message()}), 0, data.lineage);
  }
  std::ignore = guard_->run(engine, InputList({&input, 1}));
}

Tracer::Tracer(Engine& engine, Trace& trace, Recording& recording) noexcept
    : engine_(engine), trace_(trace), recording_(recording) {
  live_tracers.fetch_add(1, std::memory_order_relaxed);
}

Tracer::~Tracer() { live_tracers.fetch_sub(1, std::memory_order_relaxed); }

Tracer* Tracer::current() noexcept {
  if (live_tracers.load(std::memory_order_relaxed) == 0) return nullptr;
  for (const auto* frame = locals().handlers; frame != nullptr; frame = frame->outer) {
    if (auto* const tracer = dynamic_cast<Tracer*>(frame->handler)) return tracer;
  }
  return nullptr;
}

void detail::CaptureWatch::note_use() const noexcept {
  Tracer* const tracer = Tracer::current();
  if (tracer == nullptr) return;
  // Bodies on several threads may use one object.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!token_) token_ = std::make_shared<bool>();
  tracer->watch(token_);
}

VariableVersion& Tracer::version_of(const Variable& variable) {
  const auto [found, is_new] = versions_.try_emplace(&variable.options());
  if (is_new) {
    found->second = engine_.variables().version_of(variable);
    trace_.variables.push_back(variable);
  }
  return found->second;
}

Value Tracer::wrap_node(const ValueRef& node) {
  return ValueData::wrapped(*this, node, recording_.form_of(node));
}

Value Tracer::stand_in_for(const Value& value) {
  Value stand_in = wrap_node(recording_.add_input(value));
  ValueData::of(stand_in).version = ValueData::of(value).version;
  return stand_in;
}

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
  if (const Node& added = GraphData::of(recording_.builder()).nodes[node]; added.variable) {
    VariableVersion& version = version_of(*added.variable);
    version = version.after(added.op->variable_access);
    if (added.op->gives_variable) ValueData::of(results[0]).version = version;
  }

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
