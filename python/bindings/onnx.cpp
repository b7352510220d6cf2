#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "job.hpp"
#include "placement.hpp"
#include "tensors.hpp"

#ifdef RONDO_HAS_ONNX
#include "rondo/onnx.hpp"

namespace rondo::python {
namespace {

Job load_onnx_model(const std::filesystem::path& file, nb::handle where,
                    const std::map<std::string, Integers>& shapes,
                    const std::map<std::string, Tensor>& values) {
  OnnxOptions given{.placement = placement_from(where).value_or(Placement()),
                    .input_values = values};
  for (const auto& [name, extents] : shapes) given.input_shapes[name] = Shape(extents);
  return Job([file, given](const std::stop_token& stop, const Job::Report&) -> Deferred {
    OnnxOptions options = given;
    options.stop = stop;
    return [model = load_onnx(file, options)] { return nb::cast(OnnxModel(model)); };
  });
}

}  // namespace

void bind_onnx(nb::module_& module) {
  nb::class_<OnnxModel>(module, "OnnxModel")
      .def_static("load", load_onnx_model)
      .def_ro("graph", &OnnxModel::graph)
      .def_ro("input_names", &OnnxModel::input_names)
      .def_ro("output_names", &OnnxModel::output_names)
      .def("feeds", &OnnxModel::feeds);
}

}  // namespace rondo::python
#else
void rondo::python::bind_onnx(nb::module_& /*module*/) {}
#endif
