// Handlers: code that sees every eager op call, and may forward, change, repeat or answer it.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rondo/export.h"
#include "rondo/value.hpp"

namespace rondo {

class Engine;

struct OpCall {
  std::string op{};
  Values inputs{};
  /// The attributes as the caller gave them, without the fallbacks.
  Attributes attributes{};
  std::optional<Placement> placement{};
  SourceLine source{};
};

namespace detail {

/// A link in the chain of handlers, whose first is the innermost.
struct HandlerFrame {
  Handler* handler = nullptr;
  const HandlerFrame* outer = nullptr;
  /// The handler is in the middle of a call, and so does not see those that it makes itself.
  bool is_running = false;
};

}  // namespace detail

/// The rest of the chain, at whose end the op runs. Valid until `Handler::call` returns.
class RONDO_API Next {
 public:
  Values operator()(OpCall call) const;

 private:
  friend class Tracer;
  friend Values dispatch(Engine& engine, OpCall call);
  Next(Engine& engine, const detail::HandlerFrame* frames) noexcept
      : engine_(&engine), frames_(frames) {}

  Engine* engine_;
  const detail::HandlerFrame* frames_;
};

/// A call goes to the handlers that own its inputs, to its site's, to those of the open scopes from
/// the inside out, and to the runtime's default. Each is called on the caller's thread. Ops that a
/// handler calls itself go to the rest of the chain.
class RONDO_API Handler {
 public:
  Handler();
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  /// Values that the handler has wrapped are `failed_precondition` from then on.
  virtual ~Handler();

  /// Gives the call's results. What it throws goes to the caller.
  virtual Values call(OpCall call, const Next& next) = 0;

  /// Each input that this handler has not wrapped passes through here first. By default it stays
  /// as it is.
  virtual Value copy_on(const Value& value);
  /// Gives a value for one that this handler has wrapped, when that is forwarded or read. By
  /// default the payload must itself be a Value.
  virtual Value copy_off(const Value& value);

  /// A value in this handler's own representation, with the placement and the types of `like`, or
  /// with `placement` and `types`: one type for all the components, or one each.
  [[nodiscard]] Value wrap(std::any payload, const Value& like) const;
  [[nodiscard]] Value wrap(std::any payload, const Runtime& runtime, const Placement& placement,
                           std::vector<TensorType> types) const;
  /// The payload of `value`, or null unless this handler wrapped it. Valid while the value is.
  [[nodiscard]] const std::any* payload(const Value& value) const noexcept;

 private:
  friend struct ValueData;
  std::shared_ptr<Handler*> self_;
};

/// While a scope lives, its handler sees the op calls of this replica, or else of this thread,
/// apart from those in callbacks. Keep it on the stack: it must not span a `co_await`, nor end
/// inside a handler or a traced body that it was open before.
class RONDO_API Scope {
 public:
  explicit Scope(Handler& handler) noexcept;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  mutable detail::HandlerFrame frame_;
};

/// Runs each op on every member of a group, so that collectives are among them. A value of one
/// device is given to all. An op that has a placement, or a variable, stays where that is. Safe
/// from any thread.
class RONDO_API ParallelDevice final : public Handler {
 public:
  explicit ParallelDevice(Group group) : group_(std::move(group)) {}

  [[nodiscard]] const Group& group() const noexcept { return group_; }

  /// One value on the group from one a member, and back. Their shapes may differ.
  [[nodiscard]] Value pack(Values components, Site site = {}) const;
  [[nodiscard]] Values unpack(const Value& value, Site site = {}) const;

  Values call(OpCall call, const Next& next) override;

 private:
  Group group_;
};

/// Records the op calls that are made while it lives, as a Scope would see them, and keeps their
/// values. In a traced function that costs nothing at replay.
class RONDO_API Tape {
 public:
  Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// The gradient of `loss` by each of `by`, as `GraphBuilder::add_gradients` defines it. Throws
  /// `invalid_argument` for a value that no recorded call took or gave, and if the loss depends on
  /// one of `by` through a call that another thread made while the tape lived.
  [[nodiscard]] Values gradients(const Value& loss, const Values& by, const Site& site = {});

 private:
  class Recorder;
  std::unique_ptr<Recorder> recorder_;
  Scope scope_;
};

}  // namespace rondo
