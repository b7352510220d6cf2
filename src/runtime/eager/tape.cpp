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

// The node of each value that the tape saw. Where a handler is both inside and outside the tape,
// that sees one value wrapped and unwrapped.
class KnownValues {
 public:
  /// A handler may answer with a value that is known, which then keeps its node.
  void add(const Value& value, const ValueRef& node) {
    const ValueData* const data = &ValueData::of(value);
    nodes_.try_emplace(data, node);
    for (const ValueData* inner = data->inner(); inner != nullptr; inner = inner->inner())
      wrappers_.try_emplace(inner, data);
  }

  [[nodiscard]] const ValueRef* find_itself(const Value& value) const {
    const auto found = nodes_.find(&ValueData::of(value));
    return found != nodes_.end() ? &found->second : nullptr;
  }

  [[nodiscard]] const ValueRef* find(const Value& value) const {
    if (const ValueRef* const node = find_itself(value)) return node;
    const ValueData* const data = &ValueData::of(value);
    if (const auto wrapper = wrappers_.find(data); wrapper != wrappers_.end()) {
      check_equal(wrapper->second, data);
      return &nodes_.at(wrapper->second);
    }
    for (const ValueData* inner = data->inner(); inner != nullptr; inner = inner->inner()) {
      if (!nodes_.contains(inner)) continue;
      check_equal(data, inner);
      return &nodes_.at(inner);
    }
    return nullptr;
  }

 private:
  static void check_equal(const ValueData* outer, const ValueData* inner) {
    for (; outer != inner; outer = outer->inner()) {
      if (outer->equals_payload) continue;
      fail(Code::unimplemented,
           "the tape has seen both a handler's own form of a value and what that holds, and cannot "
           "tell how they are related; keep that handler wholly inside the tape, or outside it");
    }
  }

  std::unordered_map<const ValueData*, ValueRef> nodes_;
  std::unordered_map<const ValueData*, const ValueData*> wrappers_;
};

// The calls as nodes, with the values that those gave.
class Mirror {
 public:
  Mirror(std::shared_ptr<Engine> engine, const std::deque<Entry>& entries)
      : engine_(std::move(engine)), entries_(entries), recording_(*engine_, "tape") {}

  [[nodiscard]] bool is_of(const Engine& engine) const noexcept { return engine_.get() == &engine; }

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
  void catch_up() {
    // An earlier backward pass may have thrown before it had made all its calls.
    values_.resize(recording_.builder().size());
    for (; entries_added_ < entries_.size(); ++entries_added_) add(entries_[entries_added_]);
  }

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
    for (std::size_t index = 0; index < std::min(results.size(), entry.results.size()); ++index)
      known_.add(entry.results[index], results[index]);
  }

  ValueRef node_of(const Value& value) {
    if (const ValueRef* const node = known_.find(value)) return *node;
    const ValueRef input = recording_.add_input(value);
    values_.push_back({value});
    known_.add(value, input);
    return input;
  }

  // A handler inside the tape may have wrapped what the tape saw, and make calls to copy it off.
  ValueRef recorded(Value value, std::string_view role, const SourceLine& source) {
    for (;;) {
      catch_up();
      if (const ValueRef* const node = known_.find_itself(value)) return *node;
      Handler* const owner = ValueData::owner_of(value);
      if (owner == nullptr || dynamic_cast<Tracer*>(owner) != nullptr) {
        if (const ValueRef* const node = known_.find(value)) return *node;
        refuse("{}: {}, {}, was in no call that the tape saw; make the Tape before those calls",
               to_string(source), role, to_string(value.type()));
      }
      value = copied_off(value);
    }
  }

  std::shared_ptr<Engine> engine_;
  const std::deque<Entry>& entries_;
  Recording recording_;
  std::size_t entries_added_ = 0;
  KnownValues known_;
  /// By node.
  std::vector<Values> values_;
};

}  // namespace

class Tape::Recorder final : public Handler {
 public:
  Values call(OpCall call, const Next& next) override {
    Values results = next(call);
    if (!results.empty()) {
      call.placement = results[0].placement();
      // The result must be told from the input, though a handler has skipped the call.
      if (call.op == "StopGradient" &&
          &ValueData::of(results[0]) == &ValueData::of(call.inputs.at(0)))
        results[0] = ValueData::twin_of(results[0]);
    }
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
  if (!mirror || !mirror->is_of(*engine)) mirror.emplace(engine, recorder_->entries);
  std::optional<Scope> scope;
  if (site.handler != nullptr) scope.emplace(*site.handler);
  return mirror->gradients(loss, by, site.source);
}

}  // namespace rondo
