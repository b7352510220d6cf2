// A card's primary context. The runtime's own way to choose one, cudaSetDevice, cannot be undone on
// a host's thread without starting another card, so this pushes and pops it through the driver.
#pragma once

#include <cstddef>
#include <vector>

#include "cuda/capture_mode.hpp"
#include "cuda/check.hpp"
#include "cuda/entry_points.hpp"

namespace rondo::cuda {

class Context {
 public:
  explicit Context(int card) {
    const RelaxedCapture relaxed;
    CUdevice device = 0;
    check_start(driver_.get_device(&device, card), "cuDeviceGet");
    // The context is never released: that could end the context under a host that has not retained
    // it.
    check_start(driver_.retain_context(&context_, device), "cuDevicePrimaryCtxRetain");
  }

  [[nodiscard]] CUcontext handle() const noexcept { return context_; }

  /// Until `leave`, this thread's calls go to the card, and take no notice of a host's capture.
  void enter() const {
    check(driver_.push_context(context_), "cuCtxPushCurrent");
    RelaxedCapture::begin();
  }
  void leave() const noexcept {
    RelaxedCapture::end();
    CUcontext popped = nullptr;
    driver_.pop_context(&popped);
  }

  /// Exchanges the thread's stack of contexts with `contexts`, in which the current one is first.
  void swap_stack(std::vector<void*>& contexts) const noexcept {
    const std::size_t given = contexts.size();
    CUcontext top = nullptr;
    while (driver_.get_context(&top) == cudaSuccess && top != nullptr &&
           driver_.pop_context(&top) == cudaSuccess) {
      contexts.push_back(top);
    }
    for (std::size_t index = given; index > 0; --index)
      driver_.push_context(static_cast<CUcontext>(contexts[index - 1]));
    contexts.erase(contexts.begin(), contexts.begin() + static_cast<std::ptrdiff_t>(given));
  }

  /// For the context that is current.
  [[nodiscard]] bool may_write(const void* memory) const noexcept {
    unsigned access = 0;
    return driver_.get_pointer_attribute(&access, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
                                         reinterpret_cast<CUdeviceptr>(memory)) == cudaSuccess &&
           access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
  }

 private:
  const EntryPoints& driver_ = entry_points();
  CUcontext context_ = nullptr;
};

}  // namespace rondo::cuda
