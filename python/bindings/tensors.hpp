// Tensors from and to Python's arrays.
#pragma once

#include <vector>

#include "module.hpp"
#include "rondo/runtime.hpp"

namespace rondo::python {

/// The dtype, and a tuple in which None is an extent not yet known, or None without a rank.
nb::tuple object_of(const TensorType& type);

/// A list of `rondo._core.Tensor`, in which None stands for a component in another process.
nb::list list_of(const Tensors& components);
nb::list list_of(const std::vector<Component>& components);

}  // namespace rondo::python
