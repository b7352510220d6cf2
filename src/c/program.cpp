// Program files, and what their runs give.
#include "c/handles.hpp"
#include "core/text.hpp"
#include "core/time.hpp"

struct rondo_program final : rondo::c::Holder<rondo::Program> {
  static constexpr const char* name = "rondo_program";
  explicit rondo_program(Content held) : Holder(name, std::move(held)) {}
};

using namespace rondo;
using namespace rondo::c;

namespace {

const ProgramResult& result_of(const rondo_future* run) {
  const auto* future = std::get_if<Future<ProgramResult>>(&given(run, "run").content);
  if (future == nullptr) throw Misuse("run is another future; give one from rondo_program_run");
  return future->get();
}

template <class Named>
const Named& named(const std::vector<Named>& all, std::string_view name, std::string_view noun) {
  NearestName nearest(name);
  for (const Named& each : all) {
    if (each.name == name) return each;
    nearest.offer(each.name);
  }
  fail(Code::not_found, "the run gave no {} \"{}\"{}", noun, name, nearest.suggestion());
}

}  // namespace

rondo_error* rondo_program_load(const char* file, const rondo_load_options* options,
                                rondo_program** program) {
  return guarded([&] {
    auto& output = given(program, "program");
    const std::filesystem::path path = text(file, "file");
    const rondo_load_options from = sized(options, "options");
    LoadOptions to{.registry = registry_with(from.plugins, from.plugin_count)};
    for (const rondo_param& param : list(from.params, from.param_count, "options.params")) {
      to.params.emplace_back(text(param.name, "a param's name"),
                             text(param.value, "a param's value"));
    }
    const Program loaded =
        from.text != nullptr ? Program::parse(from.text, path, to) : Program::load(path, to);
    output = make<rondo_program>(loaded).release();
  });
}

rondo_error* rondo_program_devices(const rondo_program* program, rondo_placement** group) {
  return guarded([&] {
    auto& output = given(group, "group");
    output = make<rondo_placement>(given(program, "program").content.devices()).release();
  });
}

rondo_error* rondo_program_run(const rondo_program* program, rondo_runtime* runtime,
                               const rondo_run_options* options, rondo_future** run) {
  return guarded([&] {
    auto& output = given(run, "run");
    const double timeout = sized(options, "options").timeout;
    if (!(timeout >= 0)) throw Misuse("options.timeout is {}; give it seconds, or 0", timeout);
    ProgramRunOptions how;
    if (timeout > 0) how.deadline = std::chrono::steady_clock::now() + to_duration(timeout);
    const Program& held = given(program, "program").content;
    output = make<rondo_future>(held.run(runtime_of(runtime), std::move(how))).release();
  });
}

rondo_error* rondo_program_output(const rondo_future* run, const char* name, size_t rank,
                                  rondo_tensor** tensor) {
  return guarded([&] {
    auto& output = given(tensor, "tensor");
    const auto& components = named(result_of(run).outputs, text(name, "name"), "output").components;
    if (rank >= components.size()) {
      fail(Code::out_of_range, "there is no rank {} in output \"{}\", which has {}", rank, name,
           counted(components.size(), "component"));
    }
    output = make<rondo_tensor>(components[rank].tensor).release();
  });
}

rondo_error* rondo_program_metric(const rondo_future* run, const char* name, double* value) {
  return guarded([&] {
    double& output = given(value, "value");
    output = named(result_of(run).metrics, text(name, "name"), "metric").value;
  });
}
