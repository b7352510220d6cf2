// Rondo's futures, as `rondo.Future`. Everything here is called with the GIL held.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "module.hpp"
#include "rondo/future.hpp"

namespace rondo::python {

/// The state of a future, whatever its value's type.
using AnyFuture = std::shared_ptr<detail::FutureCore>;

/// Waits without the GIL, and gives whether the future settled within `seconds`. Throws what a
/// signal's handler raises, such as `KeyboardInterrupt`; the work then goes on.
bool wait_interruptibly(const AnyFuture& future, std::optional<double> seconds = {});

/// Waits in that way, and gives the value or throws the Error. An interruption cancels the work.
template <class T>
T get_interruptibly(const Future<T>& future) {
  try {
    wait_interruptibly(detail::FutureAccess::state(future));
  } catch (const nb::python_error&) {
    future.cancel();
    throw;
  }
  return future.get();
}

/// Unlike a `Future`, it leaves the work running when it is dropped.
class PythonFuture {
 public:
  /// `convert(value)`, or `convert()` for a `Future<void>`, gives the Python object. It is called
  /// and destroyed with the GIL held, and lives until the future has settled, so it may own the
  /// memory that the work uses.
  template <class T, class Convert>
  PythonFuture(Future<T> future, Convert convert)
      : core_(detail::FutureAccess::state(future)),
        result_([future = std::move(future), convert = std::move(convert)]() -> nb::object {
          if constexpr (std::is_void_v<T>) {
            future.get();
            return convert();
          } else {
            return convert(future.get());
          }
        }) {}
  explicit PythonFuture(Future<void> future)
      : PythonFuture(std::move(future), [] { return nb::none(); }) {}

  PythonFuture(PythonFuture&&) noexcept = default;
  ~PythonFuture();

  [[nodiscard]] const AnyFuture& core() const noexcept { return core_; }
  /// For a future that has settled.
  [[nodiscard]] nb::object result() const { return result_(); }

 private:
  AnyFuture core_;
  std::function<nb::object()> result_;
};

}  // namespace rondo::python
