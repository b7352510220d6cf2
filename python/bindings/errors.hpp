// Rondo's errors as Python's exceptions, and back. A thrown Error is translated without any call.
#pragma once

#include "interpreter.hpp"
#include "rondo/function_ref.hpp"
#include "rondo/status.hpp"

namespace rondo::python {

/// The `rondo.Error` for a failure, not yet raised. The caller holds the GIL.
nb::object exception_of(const Status& failure);
/// The failure that any Python exception stands for. The caller holds the GIL.
Status status_of(nb::handle exception);

/// Carries an exception of Python's through Rondo's own code, which sees an Error in its place.
class Callbacks {
 public:
  /// Runs Python code, on a thread of Python's that has released the GIL.
  void run(FunctionRef<void()> code);
  /// Raises what ended such code, if anything did. The caller holds the GIL.
  void raise_again();
  /// As `raise_again` for what is no `Exception`, such as `KeyboardInterrupt`. Forgets any other.
  void raise_if_interrupted();

 private:
  Kept raised_;
};

}  // namespace rondo::python
