// The handler that turns op calls into a graph, and the trace that comes of it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "rondo/function.hpp"
#include "runtime/eager/chain.hpp"
#include "runtime/eager/recording.hpp"

namespace rondo {

/// Immutable once made. Its graph's inputs are the arguments, and then the captured values.
struct Trace {
  /// Runs `body` on stand-ins for the arguments, on that parallel device if there is one. It shares
  /// the plan of an `earlier` trace of the body if it can.
  Trace(Engine& engine, const std::string& name, const Function::Body& body,
        const Values& arguments, ParallelDevice* parallel, const Trace* earlier);

  /// Whether an object that the body took a value from has since been given another, or has ended.
  [[nodiscard]] bool is_stale() const noexcept;
  /// Whether the trace's gradients hold for these arguments: they differ if two values are one
  /// variable's.
  [[nodiscard]] bool fits(Engine& engine, const Values& arguments) const;

  /// Starts the planned graph.
  [[nodiscard]] Values run(Engine& engine, const Values& arguments) const;
  /// Makes the calls one by one, through the caller's handlers.
  [[nodiscard]] Values replay(Engine& engine, const Values& arguments) const;

  /// Of the forms of its arguments.
  std::string key;
  Values captured;
  /// By node, and empty for an input.
  std::vector<std::optional<RecordedCall>> calls;
  /// What their source lines point to.
  std::deque<std::string> files;
  std::optional<PlannedCall> planned;

  /// One for each object that the body used and that outlived it.
  std::vector<std::weak_ptr<const void>> watches;
  std::vector<Variable> variables;
  /// The results that are a variable's value as the function leaves it, by their places.
  std::map<std::size_t, Variable> variable_results;
  /// If the body takes gradients: pairs of places, among the variables and then the graph's inputs,
  /// that held one version of a variable.
  std::optional<std::vector<std::pair<std::size_t, std::size_t>>> aliases;

 private:
  /// For after a replay, so that nobody reads half of one that has failed.
  void guard_writes(Engine& engine, const Status& thrown) const;

  std::vector<Variable> written_;
  mutable std::once_flag guard_made_;
  mutable std::optional<PlannedCall> guard_;
};

/// A tracer forwards nothing, so it is the end of its chain.
class Tracer final : public Handler {
 public:
  Tracer(Engine& engine, Trace& trace, Recording& recording) noexcept;
  ~Tracer() override;

  /// The one whose body this thread or replica is in, or null.
  static Tracer* current() noexcept;

  void watch(const std::shared_ptr<const void>& token) { trace_.watches.emplace_back(token); }
  void note_gradients() { trace_.aliases.emplace(); }
  /// The version as the calls so far would leave it, if they were made now.
  VariableVersion& version_of(const Variable& variable);

  Value stand_in_for(const Value& value);
  ValueRef node_of(Value value);

  /// The body of a function that the traced code calls becomes a part of this trace.
  Values call_nested(const Function::Body& body, const Values& arguments);

  Values call(OpCall call, const Next& next) override;
  Value copy_off(const Value& value) override;

 private:
  Value wrap_node(const ValueRef& node);

  Engine& engine_;
  Trace& trace_;
  Recording& recording_;
  std::unordered_map<const ValueData*, ValueRef> captures_;
  std::unordered_map<const VariableOptions*, VariableVersion> versions_;
  std::size_t depth_ = 0;
};

}  // namespace rondo
