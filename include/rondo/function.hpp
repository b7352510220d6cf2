// Eager code that is traced once, and then replayed as one planned graph.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "rondo/export.h"
#include "rondo/runtime.hpp"
#include "rondo/value.hpp"

namespace rondo {

/// The body runs once for each set of the arguments' placements and types, and once more for each
/// parallel device that it is called on. It runs again once a Value, a Variable or a Function that
/// it used has been assigned another or destroyed. Only its op calls are replayed: plain numbers,
/// and which object a pointer or an index picks, are as they were when it ran.
///
/// Copies share their traces. Safe from any thread.
class RONDO_API Function {
 public:
  using Body = std::function<Values(const Values&)>;

  /// Past this many traces, the trace that was used longest ago goes.
  static constexpr std::size_t max_traces = 16;

  /// `Runtime::function` is shorter. The name is for messages.
  Function(Runtime& runtime, Body body, std::string name = {},
           std::optional<std::size_t> argument_count = {});
  Function(const Function&) = default;
  Function(Function&&) noexcept = default;
  Function& operator=(Function other) noexcept {
    if (state_ != other.state_) watch_.reset();
    state_.swap(other.state_);
    return *this;
  }
  ~Function() = default;

  /// Gives the results at once, as an op does. A failure of any op in it fails them all. Handlers
  /// other than a parallel device are shown each op, in place of the planned graph.
  Values operator()(const Values& arguments) const;

  /// What a call with these arguments replays: an `Input` for each, and the results as outputs.
  /// It waits for the captured values, which become constants.
  [[nodiscard]] Graph graph(const Values& arguments) const;

 private:
  class State;
  std::shared_ptr<State> state_;
  detail::CaptureWatch watch_;
};

/// A Function that is called as its body is, and gives a Value, Values or nothing.
template <class Result>
class TypedFunction : public Function {
 public:
  using Function::Function;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): only the result's type differs
  Result operator()(const Values& arguments) const {
    Values results = Function::operator()(arguments);
    if constexpr (std::is_same_v<Result, Value>) return std::move(results[0]);
    if constexpr (std::is_same_v<Result, Values>) return results;
  }
  template <class... Arguments>
    requires(std::is_same_v<Arguments, Value> && ...)
  Result operator()(const Arguments&... arguments) const {
    return (*this)(Values{arguments...});
  }
};

namespace detail {

template <class Call>
auto typed_function(Runtime& runtime, Call call, std::string name,
                    std::optional<std::size_t> argument_count) {
  using Result = decltype(call(Values()));
  static_assert(
      std::is_void_v<Result> || std::is_same_v<Result, Value> || std::is_same_v<Result, Values>,
      "a function gives a Value, Values or nothing");
  const auto body = [call = std::move(call)](const Values& arguments) -> Values {
    if constexpr (std::is_void_v<Result>) {
      call(arguments);
      return {};
    } else {
      return Values{call(arguments)};
    }
  };
  return TypedFunction<Result>(runtime, body, std::move(name), argument_count);
}

/// Tries one more argument, until the body takes that many.
template <class Body, std::size_t... Place>
auto function_of(Runtime& runtime, Body body, std::string name,
                 std::index_sequence<Place...> /*places*/) {
  constexpr std::size_t count = sizeof...(Place);
  if constexpr (std::is_invocable_v<const Body&,
                                    decltype(std::declval<const Values&>()[Place])...>) {
    return typed_function(
        runtime,
        [body = std::move(body)]([[maybe_unused]] const Values& all) {
          return body(all[Place]...);
        },
        std::move(name), count);
  } else if constexpr (count < 16) {
    return function_of(runtime, std::move(body), std::move(name),
                       std::make_index_sequence<count + 1>());
  } else {
    static_assert(std::is_invocable_v<const Body&, const Values&>,
                  "a function takes up to 16 of Value, or one Values, and is not mutable");
    return typed_function(runtime, std::move(body), std::move(name), std::nullopt);
  }
}

}  // namespace detail

template <class Body>
auto Runtime::function(Body body, std::string name) {
  return detail::function_of(*this, std::move(body), std::move(name), std::index_sequence<>());
}

}  // namespace rondo
