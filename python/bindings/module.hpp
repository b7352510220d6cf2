// The parts of the extension rondo._core. Each file binds one, and module.cpp calls them in order.
#pragma once

#include <nanobind/nanobind.h>

namespace rondo::python {

namespace nb = nanobind;

void bind_errors(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_dtypes(nb::module_& module);
void bind_store(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_futures(nb::module_& module);
void bind_sites(nb::module_& module);
void bind_replica(nb::module_& module);
void bind_job(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_values(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_optimizers(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_onnx(nb::module_& module);
void bind_generation(nb::module_& module);

}  // namespace rondo::python
