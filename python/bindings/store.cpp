#include "store.hpp"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "errors.hpp"

namespace rondo::python {
namespace {

/// Waits in slices, so that Ctrl-C is obeyed.
nb::object get_from(Store& store, const std::string& key, double timeout) {
  using Seconds = std::chrono::duration<double>;
  const auto deadline = std::chrono::steady_clock::now() + Seconds(timeout);
  for (Seconds left(timeout);; left = deadline - std::chrono::steady_clock::now()) {
    std::optional<std::string> value;
    {
      const WithoutGil released;
      value = store.get(key, std::clamp(left, Seconds(0), Seconds(0.05)));
    }
    if (value) return nb::bytes(value->data(), value->size());
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!(left.count() > 0)) return nb::none();
  }
}

}  // namespace

nb::object PythonStore::call(const char* method, const std::string& key, nb::handle argument) {
  try {
    return nb::handle(store_.get()).attr(method)(key, argument);
  } catch (const nb::python_error& error) {
    raised_ = keep(nb::borrow(error.value()));
    throw Error(status_of(error.value()));
  }
}

void PythonStore::set(const std::string& key, const std::string& value) {
  const WithGil held;
  call("set", key, nb::bytes(value.data(), value.size()));
}

std::optional<std::string> PythonStore::get(const std::string& key,
                                            std::chrono::duration<double> timeout) {
  const WithGil held;
  const nb::object value = call("get", key, nb::float_(timeout.count()));
  if (value.is_none()) return std::nullopt;
  if (!nb::isinstance<nb::bytes>(value)) {
    throw Error(Code::invalid_argument,
                fmt::format("a store's get must give bytes or None, but gave {}",
                            nb::inst_name(value).c_str()));
  }
  const auto bytes = nb::borrow<nb::bytes>(value);
  return std::string(bytes.c_str(), bytes.size());
}

void PythonStore::raise_again() {
  const Kept raised = std::move(raised_);
  if (!raised) return;
  PyErr_SetObject(nb::handle(raised.get()).type().ptr(), raised.get());
  throw nb::python_error();
}

void bind_store(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Store>(module, "FolderStore")
      .def(
          "set",
          [](Store& store, const std::string& key, const nb::bytes& value) {
            store.set(key, std::string(value.c_str(), value.size()));
          },
          "key"_a, "value"_a)
      .def("get", get_from, "key"_a, "timeout"_a);
  module.def("folder_store", &folder_store, "folder"_a);
}

}  // namespace rondo::python
