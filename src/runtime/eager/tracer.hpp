// The handler that turns op calls into a graph, and the trace that comes of it.
#pragma once

#include <deque>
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
  /// Runs `body` on stand-ins for the arguments, on that parallel device if there is one.
  Trace(Engine& engine, const std::string& name, const Function::Body& body,
        const Values& arguments, ParallelDevice* parallel);

  /// Makes the calls one by one, through the caller's handlers.
  [[nodiscard]] Values replay(Engine& engine, const Values& arguments) const;

  Values captured;
  /// By node, and empty for an input.
  std::vector<std::optional<RecordedCall>> calls;
  /// What their source lines point to.
  std::deque<std::string> files;
  std::optional<PlannedCall> planned;
};

/// It forwards nothing, so it is the end of its chain.
class Tracer final : public Handler {
 public:
  Tracer(Engine& engine, Trace& trace, Recording& recording) noexcept
      : engine_(engine), trace_(trace), recording_(recording) {}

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
  std::size_t depth_ = 0;
};

}  // namespace rondo
