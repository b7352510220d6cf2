// The way of an op call through the handlers. The chain is a list of frames on the caller's stack,
// whose head is one of the locals that a fiber takes with it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/waiter.hpp"
#include "rondo/graph.hpp"
#include "rondo/handler.hpp"
#include "runtime/device/variable_version.hpp"
#include "runtime/eager/call_view.hpp"

namespace rondo {

/// Makes these frames the chain for as long as it lives.
class UsingFrames {
 public:
  explicit UsingFrames(const detail::HandlerFrame* frames) noexcept
      : outer_(std::exchange(locals().handlers, frames)) {}
  UsingFrames(const UsingFrames&) = delete;
  UsingFrames& operator=(const UsingFrames&) = delete;
  ~UsingFrames() { locals().handlers = outer_; }

 private:
  const detail::HandlerFrame* outer_;
};

/// While it lives, op calls pass that handler by.
class Running {
 public:
  explicit Running(Handler& handler) noexcept : frame_{&handler, locals().handlers, true} {}

 private:
  /// A scope that ends behind it changes its link.
  mutable detail::HandlerFrame frame_;
  UsingFrames using_{&frame_};
};

/// The first handler that a call would reach and that `is_wanted`, or null.
Handler* find_handler(Engine& engine, FunctionRef<bool(Handler&)> is_wanted);

/// What its owner gives for a wrapped value.
Value copied_off(const Value& value);

/// Takes the call through the chain, and runs what comes out of its end.
Values dispatch(Engine& engine, OpCall call);

/// As `call_op`, with the handler of the call's site, if any. It copies nothing unless a handler is
/// to see the call.
CallResults make_call(Engine& engine, const CallView& call, Handler* handler = nullptr);

/// For a call that has just been made, and whose op gives its variable's value: which that is.
std::optional<VariableVersion> version_given(Engine& engine, std::string_view op,
                                             const Attributes& attributes);

/// As `main.cpp:14`.
std::string to_string(const SourceLine& source);

/// `first_of` and `result_of` throw where a handler has given too few results.
Value first_of(Values results, std::string_view op, const SourceLine& source);
const Value& result_of(const std::vector<Values>& results, const ValueRef& which);

/// A call whose inputs are results of earlier ones, or components of those.
struct RecordedCall {
  OpCall call;
  std::vector<ValueRef> inputs;

  /// `results` has those of each node so far.
  [[nodiscard]] Values replay(Engine& engine, const std::vector<Values>& results) const;
};

}  // namespace rondo
