#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "job.hpp"
#include "rondo/program.hpp"
#include "tensors.hpp"

namespace rondo::python {
namespace {

nb::dict dict_of(const std::vector<Metric>& metrics) {
  nb::dict values;
  for (const Metric& metric : metrics) values[metric.name.c_str()] = metric.value;
  return values;
}

nb::object fields_of(const Progress& now) {
  return nb::make_tuple(now.graph, now.step, now.steps, now.epoch, now.epochs, now.epoch_ended,
                        now.entry_ended, now.samples_per_second, now.seconds_left,
                        dict_of(now.metrics));
}

nb::object fields_of(const ProgramResult& result) {
  nb::dict outputs;
  for (const auto& [name, components] : result.outputs) outputs[name.c_str()] = list_of(components);
  return nb::make_tuple(outputs, dict_of(result.metrics));
}

Job load_program(const std::filesystem::path& file, const std::optional<std::string>& text,
                 const std::vector<std::pair<std::string, std::string>>& params) {
  return Job([=](const std::stop_token& stop, const Job::Report&) -> Deferred {
    const LoadOptions options{.params = params, .stop = stop};
    return [program = text ? Program::parse(*text, file, options) : Program::load(file, options)] {
      return nb::cast(Program(program));
    };
  });
}

Job run_program(const Program& program, const RuntimeHandle& handle, std::string name,
                const std::vector<std::pair<std::string, Tensor>>& inputs,
                const std::optional<std::filesystem::path>& checkpoint, std::int64_t every,
                bool resumes, const std::optional<std::filesystem::path>& metrics_file,
                const std::optional<std::filesystem::path>& weights_file) {
  const auto work = [=](Runtime& runtime, const std::stop_token& stop,
                        const Job::Report& report) -> Deferred {
    ProgramRunOptions options{
        .stop = stop, .inputs = inputs, .metrics_file = metrics_file, .weights_file = weights_file};
    if (checkpoint) options.checkpoint = {.path = *checkpoint, .every = every, .resumes = resumes};
    options.progress = [&](const Progress& now) { report([now] { return fields_of(now); }); };
    return [result = program.run(runtime, std::move(options)).get()] { return fields_of(result); };
  };
  return {handle, std::move(name), work};
}

}  // namespace

void bind_programs(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Program>(module, "Program")
      .def_static("load", load_program, "file"_a, "text"_a.none(), "params"_a)
      .def("devices", [](const Program& program) -> Group { return program.devices(); })
      .def("output_names", &Program::output_names)
      .def("run", run_program, "runtime"_a, "name"_a, "inputs"_a, "checkpoint"_a.none(), "every"_a,
           "resumes"_a, "metrics_file"_a.none(), "weights_file"_a.none());
}

}  // namespace rondo::python
