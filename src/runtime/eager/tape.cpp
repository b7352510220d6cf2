// The gradient tape. It lays its calls out as a graph, lets the graph's own rules add the backward
// pass, and makes those nodes' calls, so that handlers, a trace and the tape itself all see them.

#include <deque>
#include <mutex>
#include <unordered_map>

#include "core/fail.hpp"
#include "runtime/eager/recording.hpp"
#include "runtime/eager/tracer.hpp"

namespace rondo {
namespace {

struct Entry {
  OpCall call;
  std::string file;
  Values results;
};

// The tape may see one value both wrapped and as its handler forwards it.
const ValueData* identity_of(const Value& value) {
  const ValueData* data = &ValueData::of(value);
  while (const auto* inner = std::any_cast<Value>(&data->payload)) data = &ValueData::of(*inner);
  return data;
}

// The calls as nodes, with the values that those gave.
class Mirror {
 public:
  explicit Mirror(std::shared_ptr<Engine> engine)
      : engine_(std::move(engine)), recording_(*engine_, "tape") {}

  [[nodiscard]] bool is_of(const Engine& engine) const noexcept { return engine_.get() == &engine; }

  void catch_up(const std::deque<Entry>& entries) {
    // An earlier backward pass may have thrown before it had made all its calls.
    values_.resize(recording_.builder().size());
    for (; entries_added_ < entries.size(); ++entries_added_) add(entries[entries_added_]);
  }

  Values gradients(const Value& loss, const Values& by, const SourceLine& source) {
    GradientOptions options{.of = recorded(loss, "the loss", source), .origin = to_string(source)};
    for (const Value& value : by) options.by.push_back(recorded(value, "a value to vary", source));
    GraphBuilder& builder = recording_.builder();
    const std::vector<ValueRef> found = builder.add_gradients(options);
    while (values_.size() < builder.size()) {
      NodeOptions node = builder.node(values_.size());
      const RecordedCall call{
          {std::move(node.op), {}, std::move(node.attributes), std::move(node.placement), source},
          std::move(node.inputs)};
      values_.push_back(call.replay(*engine_, values_));
    }
    Values gradients;
    for (const ValueRef& each : found) gradients.push_back(result_of(values_, each));
    return gradients;
  }

 private:
  void add(const Entry& entry) {
    // A source is an input like any value from outside, unless it receives what may vary.
    if (entry.call.inputs.empty() && entry.call.attributes.find("key") == nullptr) {
      for (const Value& result : entry.results) node_of(result);
      return;
    }
    std::vector<ValueRef> inputs;
    for (const Value& input : entry.call.inputs) inputs.push_back(node_of(input));
    const std::vector<ValueRef> results = recording_.add_call(entry.call, std::move(inputs));
    values_.push_back(entry.results);
    // A handler may answer with a value that the tape knows, which then keeps its node.
    for (std::size_t index = 0; index < std::min(results.size(), entry.results.size()); ++index)
      nodes_.try_emplace(identity_of(entry.results[index]), results[index]);
  }

  ValueRef node_of(const Value& value) {
    const ValueData* const identity = identity_of(value);
    if (!nodes_.contains(identity)) {
      nodes_.emplace(identity, recording_.add_input(value));
      values_.push_back({value});
    }
    return nodes_.at(identity);
  }

  // A handler inside the tape may have wrapped what the tape saw.
  ValueRef recorded(Value value, std::string_view role, const SourceLine& source) const {
    while (!nodes_.contains(identity_of(value))) {
      Handler* const owner = ValueData::owner_of(value);
      if (owner == nullptr || dynamic_cast<Tracer*>(owner) != nullptr) {
        refuse("{}: {}, {}, was in no call that the tape saw; make the Tape before those calls",
               to_string(source), role, to_string(value.type()));
      }
      value = copied_off(value);
    }
    return nodes_.at(identity_of(value));
  }

  std::shared_ptr<Engine> engine_;
  Recording recording_;
  std::size_t entries_added_ = 0;
  std::unordered_map<const ValueData*, ValueRef> nodes_;
  /// By node.
  std::vector<Values> values_;
};

}  // namespace

class Tape::Recorder final : public Handler {
 public:
  Values call(OpCall call, const Next& next) override {
    Values results = next(call);
    if (!results.empty()) call.placement = results[0].placement();
    const std::lock_guard lock(mutex_);
    Entry& entry = entries.emplace_back(Entry{std::move(call), {}, results});
    entry.file = entry.call.source.file;
    entry.call.source.file = entry.file;
    return results;
  }

  std::deque<Entry> entries;
  std::optional<Mirror> mirror;

 private:
  /// A handler inside the tape may forward from several threads.
  std::mutex mutex_;
};

Tape::Tape() : recorder_(std::make_unique<Recorder>()), scope_(*recorder_) {}

Tape::~Tape() = default;

Values Tape::gradients(const Value& loss, const Values& by, const Site& site) {
  const std::shared_ptr<Engine> engine = ValueData::of(loss).live_engine();
  std::optional<Mirror>& mirror = recorder_->mirror;
  if (!mirror || !mirror->is_of(*engine)) mirror.emplace(engine);
  mirror->catch_up(recorder_->entries);
  std::optional<Scope> scope;
  if (site.handler != nullptr) scope.emplace(*site.handler);
  return mirror->gradients(loss, by, site.source);
}

}  // namespace rondo
