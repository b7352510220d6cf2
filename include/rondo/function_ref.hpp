// A callable that is borrowed for the length of a call, so that passing it allocates nothing.
#pragma once

#include <type_traits>
#include <utility>

namespace rondo {

template <class Signature>
class FunctionRef;

/// A reference to a callable, which must outlive the reference.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, FunctionRef> &&
             std::is_invocable_r_v<Result, const Callable&, Arguments...>)
  FunctionRef(const Callable& callable) noexcept
      : callable_(&callable), call_([](const void* erased, Arguments... arguments) -> Result {
          return static_cast<Result>(
              (*static_cast<const Callable*>(erased))(std::forward<Arguments>(arguments)...));
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace rondo
