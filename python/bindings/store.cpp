#include "store.hpp"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <utility>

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

Kept PythonStore::use(nb::object store) {
  Kept kept = keep(std::move(store));
  store_ = kept;
  return kept;
}

nb::object PythonStore::object() const {
  const Kept kept = store_.lock();
  if (!kept) throw Error(Code::failed_precondition, "only one thread at a time may call shrink");
  return nb::borrow(kept.get());
}

void PythonStore::set(const std::string& key, const std::string& value) {
  callbacks.run([&] { object().attr("set")(key, nb::bytes(value.data(), value.size())); });
}

std::optional<std::string> PythonStore::get(const std::string& key,
                                            std::chrono::duration<double> timeout) {
  std::optional<std::string> found;
  callbacks.run([&] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const nb::object value = object().attr("get")(key, timeout.count());
    if (nb::bytes bytes; nb::try_cast(value, bytes)) {
      found.emplace(bytes.c_str(), bytes.size());
    } else if (!value.is_none()) {
      throw Error(Code::invalid_argument,
                  fmt::format("a store's get must give bytes or None, but gave {}",
                              nb::inst_name(value).c_str()));
    }
  });
  return found;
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
