// A `rondo.Store` of Python's, as the store through which a runtime joins its job.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "errors.hpp"
#include "interpreter.hpp"
#include "rondo/store.hpp"

namespace rondo::python {

/// For a thread of Python's that has released the GIL. A runtime keeps it for as long as any value
/// lives, so it does not own Python's object, which may hold a port or refer to that runtime.
class PythonStore final : public Store {
 public:
  /// Calls go to `store` while the result lives. The caller holds the GIL.
  [[nodiscard]] Kept use(nb::object store);

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override;

  Callbacks callbacks;

 private:
  [[nodiscard]] nb::object object() const;

  std::weak_ptr<PyObject> store_;
};

}  // namespace rondo::python
