// How Rondo's threads and Python's stay out of each other's way. Rondo's never take the GIL.
#pragma once

#include <memory>
#include <utility>

#include "module.hpp"

namespace rondo::python {

/// Releases the GIL while it lives. If the interpreter has begun to end by the time that it wants
/// the GIL back, a daemon thread stops here for good, where CPython would unwind it through C++.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// Holds the GIL while it lives, for a Python thread that a `WithoutGil` has let run C++.
class WithGil {
 public:
  WithGil() noexcept;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// Calls Python code from where nothing may unwind, as in translating an exception. That code may
/// let go of the GIL, and a daemon thread then stops as in `WithoutGil`. The caller holds the GIL.
nb::object call_without_unwinding(nb::handle function, const nb::tuple& arguments);

/// A reference that any thread may copy and drop. Without the GIL, the last drop is put off until
/// Python's main thread runs again, or `keep` is next called.
using Kept = std::shared_ptr<PyObject>;
/// The caller holds the GIL.
Kept keep(nb::object object);

/// Keeps a C++ value that may be destroyed only with the GIL held. The caller holds the GIL.
template <class T>
Kept keep_alive(T value) {
  const auto destroy = [](void* held) noexcept {
    std::unique_ptr<T>(static_cast<T*>(held)).reset();
  };
  return keep(nb::capsule(std::make_unique<T>(std::move(value)).release(), destroy));
}

}  // namespace rondo::python
