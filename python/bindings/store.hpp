// A `rondo.Store` of Python's, as the store through which a runtime joins its job.
#pragma once

#include <chrono>
#include <exception>
#include <optional>
#include <string>
#include <utility>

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

  /// Raises the exception of Python's, such as a `KeyboardInterrupt`, that ended a call, if any.
  void raise_again();

 private:
  nb::object call(const char* method, const std::string& key, nb::handle argument);

  Kept store_;
  Kept raised_;
};

}  // namespace rondo::python
