#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "futures.hpp"
#include "interpreter.hpp"
#include "rondo/graph_file.hpp"
#include "runtime.hpp"
#include "tensors.hpp"

namespace rondo::python {
namespace {

Future<Outputs> start_graph(const RuntimeHandle& handle, const Graph& graph, Tensors feeds) {
  const std::shared_ptr<Runtime> runtime = handle.get();
  const WithoutGil released;
  return runtime->run(graph, std::move(feeds));
}

nb::object lists_of(const Outputs& outputs) {
  nb::list lists;
  for (const auto& components : outputs) lists.append(list_of(components));
  return lists;
}

}  // namespace

void bind_graphs(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Graph>(module, "Graph")
      .def_prop_ro("name", &Graph::name)
      .def("__len__", &Graph::size)
      .def("save", &save_graph, "file"_a)
      .def("to_dot", [](const Graph& graph) { return to_dot(graph); });
  module.def("run_graph", [](const RuntimeHandle& runtime, const Graph& graph, Tensors feeds) {
    return PythonFuture(start_graph(runtime, graph, std::move(feeds)), lists_of);
  });
}

}  // namespace rondo::python
