// The gradient tape. For each loss it lays the calls that matter out as a graph, lets the graph's
// own rules add the backward pass, and makes those nodes' calls, so that handlers, a trace and the
// tape itself all see them.

#include <deque>
#include <map>
#include <mutex>

#include "core/text.hpp"
#include "runtime/eager/recording.hpp"
#include "runtime/eager/tape_paths.hpp"
#include "runtime/eager/tracer.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

// The calls on the paths as nodes, with the values that those gave. It is never run.
class Mirror {
 public:
  Mirror(Engine& engine, const TapeHistory& history, const TapePaths& paths)
      : engine_(engine), history_(history), paths_(paths), recording_(engine, "tape") {}

  Values gradients(const ValueRef& loss, std::span<const ValueRef> by, const SourceLine& source) {
    declare_variables(loss, by);
    for (const std::size_t step : paths_.steps) add_call(step);
    GradientOptions options{.of = node_of(loss), .origin = to_string(source)};
    for (const ValueRef& place : by) {
      const TapeHistory::Result& result = history_[place];
      options.by.push_back(result.version ? add_read(*result.version, result.value)
                                          : node_of(place));
    }
    GraphBuilder& builder = recording_.builder();
    const std::vector<ValueRef> found = builder.add_gradients(options);
    while (values_.size() < builder.size()) {
      NodeOptions node = builder.node(values_.size());
      const RecordedCall call{
          {std::move(node.op), {}, std::move(node.attributes), std::move(node.placement), source},
          std::move(node.inputs)};
      values_.push_back(call.replay(engine_, values_));
    }
    Values gradients;
    for (const ValueRef& each : found) gradients.push_back(result_of(values_, each));
    return gradients;
  }

 private:
  [[nodiscard]] bool is_varied(const std::optional<VariableVersion>& version) const {
    return version && paths_.versions.contains(*version);
  }

  // Each version to vary becomes a variable that is only read, and the graph sums over its reads.
  void declare_variables(const ValueRef& loss, std::span<const ValueRef> by) {
    std::map<VariableVersion, Values> reads;
    const auto note = [&](const ValueRef& place) {
      const TapeHistory::Result& result = history_[place];
      if (is_varied(result.version)) reads[*result.version].push_back(result.value);
    };
    note(loss);
    std::ranges::for_each(by, note);
    for (const std::size_t index : paths_.steps) {
      const TapeHistory::Step& step = history_[index];
      std::ranges::for_each(step.inputs, note);
      note({index});
      if (is_varied(step.updated)) reads[*step.updated].push_back(step.results[0].value);
    }
    for (const auto& [version, values] : reads) variables_.emplace(version, variable_like(values));
  }

  [[nodiscard]] Variable variable_like(const Values& reads) const {
    const Group& all = engine_.devices();
    std::map<Device, Shape> shapes;
    for (const Value& read : reads) {
      for (std::size_t rank = 0; rank < read.placement().size(); ++rank) {
        const Shape& shape = read.type(rank).shape;
        const auto [known, is_new] = shapes.try_emplace(read.placement().devices()[rank], shape);
        if (!is_new && shape.is_known()) known->second = shape;
      }
    }
    VariableOptions options{
        .placement = all, .dtype = reads[0].type().dtype, .shapes = std::vector<Shape>(all.size())};
    for (const auto& [device, shape] : shapes) {
      if (shape.is_known()) options.shapes[*all.rank_of(device)] = shape;
      options.is_reshapable |= !shape.is_known();
    }
    return Variable(std::move(options));
  }

  // The node stands for `value`, and is placed as that is.
  ValueRef add(std::string op, std::vector<ValueRef> inputs, Attributes attributes,
               const Value& value) {
    values_.push_back({value});
    return recording_.builder().add({.op = std::move(op),
                                     .inputs = std::move(inputs),
                                     .attributes = std::move(attributes),
                                     .placement = value.placement()});
  }

  ValueRef add_read(const VariableVersion& version, const Value& value) {
    return add("Read", {}, {{"variable", variables_.at(version)}}, value);
  }

  void add_call(std::size_t index) {
    const TapeHistory::Step& step = history_[index];
    std::vector<ValueRef> inputs;
    inputs.reserve(step.inputs.size());
    for (const ValueRef& input : step.inputs) inputs.push_back(node_of(input));
    std::vector<ValueRef> results = recording_.add_call(step.entry->call, std::move(inputs));
    values_.push_back(step.entry->results);
    // A write's gradient goes to the version that it gives and to one that it adds to, as well as
    // to its input. These sums are never computed, and only lead it there.
    const TapeHistory::Result& first = step.results[0];
    for (const std::optional<VariableVersion>& version : {first.version, step.updated}) {
      if (!is_varied(version)) continue;
      results[0] = add("Add", {results[0], add_read(*version, first.value)}, {}, first.value);
    }
    for (std::size_t result = 0; result < results.size(); ++result)
      nodes_[{index, result}] = results[result];
  }

  ValueRef node_of(const ValueRef& place) {
    if (const auto found = nodes_.find(place); found != nodes_.end()) return found->second;
    const TapeHistory::Result& result = history_[place];
    if (is_varied(result.version)) return nodes_[place] = add_read(*result.version, result.value);
    values_.push_back({result.value});
    return nodes_[place] = recording_.add_input(result.value);
  }

  Engine& engine_;
  const TapeHistory& history_;
  const TapePaths& paths_;
  Recording recording_;
  std::map<VariableVersion, Variable> variables_;
  /// By place in the history.
  std::map<ValueRef, ValueRef> nodes_;
  /// By node.
  std::vector<Values> values_;
};

}  // namespace

class Tape::Recorder final : public Handler {
 public:
  Values call(OpCall call, const Next& next) override {
    Values results = next(call);
    std::optional<VariableVersion> version;
    if (!results.empty()) {
      call.placement = results[0].placement();
      // The result must be told from the input, though a handler has skipped the call.
      if (!call.inputs.empty() && &ValueData::of(results[0]) == &ValueData::of(call.inputs[0]) &&
          ValueData::of(results[0]).live_engine()->eager().stops_gradient(call.op))
        results[0] = ValueData::twin_of(results[0]);
      // A handler's own form of a variable's value does not say which that is.
      const ValueData& data = ValueData::of(results[0]);
      version = data.version;
      if (!version && data.owner)
        version = version_given(*data.live_engine(), call.op, call.attributes);
    }
    const std::lock_guard lock(mutex_);
    TapeEntry& entry = entries.emplace_back(TapeEntry{std::move(call), {}, results, version});
    entry.file = entry.call.source.file;
    entry.call.source.file = entry.file;
    return results;
  }

  CallLog log;
  std::deque<TapeEntry> entries;
  std::optional<TapeHistory> history;

 private:
  /// A handler inside the tape may forward from several threads.
  std::mutex mutex_;
};

Tape::Tape() : recorder_(std::make_unique<Recorder>()), scope_(*recorder_) {}

Tape::~Tape() = default;

Values Tape::gradients(const Value& loss, const Values& by, const Site& site) {
  const std::shared_ptr<Engine> engine = ValueData::of(loss).live_engine();
  std::optional<TapeHistory>& history = recorder_->history;
  if (!history || !history->is_of(loss))
    history.emplace(engine, recorder_->entries, recorder_->log);
  std::optional<Scope> scope;
  if (site.handler != nullptr) scope.emplace(*site.handler);
  if (Tracer* const tracer = Tracer::current()) tracer->note_gradients();

  const ValueRef of = history->place_of(loss, "the loss", site.source);
  std::vector<ValueRef> varied;
  varied.reserve(by.size());
  for (const Value& value : by)
    varied.push_back(history->place_of(value, "a value to vary", site.source));
  history->watch(varied);
  const TapePaths paths = find_paths(*history, of, varied, site.source);
  return Mirror(*engine, *history, paths).gradients(of, varied, site.source);
}

}  // namespace rondo
