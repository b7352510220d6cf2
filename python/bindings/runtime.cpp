#include "runtime.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "errors.hpp"
#include "interpreter.hpp"
#include "store.hpp"

namespace rondo::python {
namespace {

template <class T>
void read_option(const nb::dict& given, const char* name, T& option) {
  const nb::object value = given.attr("pop")(name, nb::none());
  if (value.is_none() || nb::try_cast(value, option)) return;
  throw nb::type_error(
      fmt::format("Runtime: {} cannot be {}", name, nb::repr(value).c_str()).c_str());
}

void read_option(const nb::dict& given, const char* name, std::chrono::duration<double>& option) {
  double seconds = option.count();
  read_option(given, name, seconds);
  option = std::chrono::duration<double>(seconds);
}

/// Takes the options that it knows out of `given`. None stands for the default.
RuntimeOptions options_from(const nb::dict& given) {
  RuntimeOptions options;
  read_option(given, "cpus", options.cpus);
  read_option(given, "devices", options.devices);
  read_option(given, "threads", options.threads);
  read_option(given, "memory_limit", options.memory_limit);
  read_option(given, "stall_after", options.stall_after);
  read_option(given, "log_level", options.log_level);
  read_option(given, "cards", options.cards);
  read_option(given, "gpu_memory_limit", options.gpu_memory_limit);
  read_option(given, "allows_tf32", options.allows_tf32);
  read_option(given, "allows_relu_epilogue", options.allows_relu_epilogue);
  read_option(given, "is_alone", options.is_alone);
  read_option(given, "communicator", options.communicator);
  read_option(given, "devices_per_process", options.devices_per_process);
  read_option(given, "peer_timeout", options.peer_timeout);
  read_option(given, "profiling", options.profiling);
  read_option(given, "optimizes", options.optimizes);
  return options;
}

void start_runtime(RuntimeHandle* self, const nb::kwargs& given) {
  RuntimeOptions options = options_from(given);
  std::shared_ptr<PythonStore> store;
  Kept in_use;
  if (nb::object object = given.attr("pop")("store", nb::none()); !object.is_none()) {
    store = std::make_shared<PythonStore>();
    in_use = store->use(std::move(object));
    Membership& membership = options.membership.emplace(Membership{.store = store});
    read_option(given, "process", membership.process);
    read_option(given, "processes", membership.processes);
    read_option(given, "secret", membership.secret);
  }
  for (const auto& [name, value] : given) {
    if (value.is_none()) continue;
    throw nb::type_error(
        fmt::format("Runtime: there is no use for {}", nb::str(name).c_str()).c_str());
  }
  try {
    new (self) RuntimeHandle(options, store);
  } catch (const Error&) {
    if (store) store->callbacks.raise_again();
    throw;
  }
}

void end_runtime(Runtime* runtime) {
  std::optional<WithoutGil> released;
  if (PyGILState_Check() != 0) released.emplace();
  delete runtime;
}

}  // namespace

RuntimeHandle::RuntimeHandle(const RuntimeOptions& options, std::shared_ptr<PythonStore> store)
    : store_(std::move(store)) {
  const WithoutGil released;
  runtime_ = {std::make_unique<Runtime>(options).release(), end_runtime};
}

RuntimeHandle::RuntimeHandle(const RuntimeHandle& larger, nb::object store)
    : store_(larger.store_) {
  const std::shared_ptr<Runtime> old = larger.get();
  const Kept in_use = store_ ? store_->use(std::move(store)) : nullptr;
  try {
    const WithoutGil released;
    runtime_ = {old->shrink().release(), end_runtime};
  } catch (const Error&) {
    // The Error quotes any other exception of the store's, and says what that means for the job.
    if (store_) store_->callbacks.raise_if_interrupted();
    throw;
  }
}

std::shared_ptr<Runtime> RuntimeHandle::get() const {
  if (!runtime_) throw Error(Code::failed_precondition, "the runtime has been closed");
  return runtime_;
}

void bind_runtime(nb::module_& module) {
  using namespace nb::literals;
  using Handle = const RuntimeHandle&;
  nb::enum_<LogLevel>(module, "LogLevel")
      .value("trace", LogLevel::trace)
      .value("debug", LogLevel::debug)
      .value("info", LogLevel::info)
      .value("warning", LogLevel::warning)
      .value("error", LogLevel::error)
      .value("off", LogLevel::off);
  nb::enum_<Profiling>(module, "Profiling")
      .value("off", Profiling::off)
      .value("summary", Profiling::summary)
      .value("timeline", Profiling::timeline);

  nb::class_<RuntimeHandle>(module, "Runtime", nb::is_weak_referenceable())
      .def("__init__", start_runtime)
      .def(nb::init<Handle, nb::object>(), "larger"_a, "store"_a.none())
      .def("close", &RuntimeHandle::close)
      .def_prop_ro("is_closed", &RuntimeHandle::is_closed)
      .def_prop_ro("devices", [](Handle self) -> Group { return self.get()->devices(); })
      .def_prop_ro("process", [](Handle self) { return self.get()->process(); })
      .def_prop_ro("processes", [](Handle self) { return self.get()->processes(); })
      .def(
          "process_of", [](Handle self, Device device) { return self.get()->process_of(device); },
          "device"_a)
      .def(
          "name_thread",
          [](Handle self, const std::string& name) { self.get()->name_thread(name); }, "name"_a)
      .def(
          "reset",
          [](Handle self, const Group& group, const std::optional<std::string>& key) {
            const auto runtime = self.get();
            const WithoutGil released;
            runtime->reset(group, key);
          },
          "group"_a, "key"_a = nb::none())
      .def("describe",
           [](Handle self) {
             const auto runtime = self.get();
             const WithoutGil released;
             return runtime->describe();
           })
      .def("_profile", [](Handle self) {
        const auto runtime = self.get();
        const WithoutGil released;
        const Profile profile = runtime->profile();
        return std::pair(to_string(profile), profile.timeline);
      });
}

}  // namespace rondo::python
