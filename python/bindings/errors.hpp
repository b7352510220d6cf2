// Rondo's errors as Python's exceptions, and back. A thrown Error is translated without any call.
#pragma once

#include "module.hpp"
#include "rondo/status.hpp"

namespace rondo::python {

/// The `rondo.Error` for a failure, not yet raised. The caller holds the GIL.
nb::object exception_of(const Status& failure);
/// The failure that any Python exception stands for. The caller holds the GIL.
Status status_of(nb::handle exception);

}  // namespace rondo::python
