// How a traced function notices that an object which its body used has been replaced.
// Nothing here is for users.
#pragma once

#include <memory>

#include "rondo/export.h"

namespace rondo::detail {

/// A member of an object that a traced body may capture. Copying the object is a use, and traces
/// that used it last until it is reset or destroyed.
class RONDO_API CaptureWatch {
 public:
  CaptureWatch() noexcept = default;
  CaptureWatch(const CaptureWatch& other) noexcept { other.note_use(); }
  CaptureWatch(CaptureWatch&& /*other*/) noexcept {}
  CaptureWatch& operator=(const CaptureWatch&) = delete;
  ~CaptureWatch() = default;

  /// Tells the function that this thread is tracing, if any.
  void note_use() const noexcept;
  void reset() noexcept { token_.reset(); }

  bool operator==(const CaptureWatch& /*other*/) const noexcept { return true; }

 private:
  mutable std::shared_ptr<const void> token_;
};

}  // namespace rondo::detail
