#include "module.hpp"

#include "rondo/version.hpp"

NB_MODULE(_core, module) {  // NOLINT
  using namespace rondo::python;
  // A daemon thread never lets go of its objects, which is no fault of the program's.
  nb::set_leak_warnings(false);
  module.attr("version") = nb::str(rondo::version().data(), rondo::version().size());
  bind_errors(module);
  bind_devices(module);
  bind_dtypes(module);
  bind_store(module);
  bind_runtime(module);
  bind_futures(module);
  bind_sites(module);
  bind_replica(module);
  bind_job(module);
  bind_tensors(module);
  bind_values(module);
  bind_ops(module);
  bind_functions(module);
  bind_optimizers(module);
  bind_graphs(module);
  bind_programs(module);
  bind_onnx(module);
  bind_generation(module);
}
