// Element types, as Python names them.
#pragma once

#include "module.hpp"
#include "rondo/dtype.hpp"

namespace rondo::python {

/// From a `rondo.DType`, a name, or a dtype of NumPy's or PyTorch's. Throws `invalid_argument`.
DType dtype_from(nb::handle dtype);

}  // namespace rondo::python
