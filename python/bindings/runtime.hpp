// A runtime as Python holds it: `rondo._core.Runtime`, which `rondo.Runtime` extends.
#pragma once

#include <memory>

#include "module.hpp"
#include "rondo/runtime.hpp"

namespace rondo::python {

class PythonStore;

/// The handle's calls need the GIL.
class RuntimeHandle {
 public:
  /// `store` is that of the options, if it is Python's.
  RuntimeHandle(const RuntimeOptions& options, std::shared_ptr<PythonStore> store);
  /// Shrinks `larger`. `store` is the object that the first runtime was given, or None.
  RuntimeHandle(const RuntimeHandle& larger, nb::object store);

  /// Hold the result for as long as a call releases the GIL, since another thread may close the
  /// runtime meanwhile. Throws `failed_precondition` once that has happened.
  [[nodiscard]] std::shared_ptr<Runtime> get() const;
  void close() noexcept { runtime_.reset(); }
  [[nodiscard]] bool is_closed() const noexcept { return !runtime_; }

 private:
  std::shared_ptr<PythonStore> store_;
  std::shared_ptr<Runtime> runtime_;
};

}  // namespace rondo::python
