// A `rondo.Store` of Python's, as the store through which a runtime joins its job.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "errors.hpp"
#include "interpreter.hpp"
#include "rondo/store.hpp"

namespace rondo::python {

/// For a thread of Python's that has released the GIL.
class PythonStore final : public Store {
 public:
  explicit PythonStore(nb::object store) : store_(keep(std::move(store))) {}

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override;

  Callbacks callbacks;

 private:
  Kept store_;
};

}  // namespace rondo::python
