// The outcome of work that goes on in several places, and the tensors that it uses.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "rondo/future.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

/// Each part of the work shares in owning it. When the last lets go, so that nothing can still
/// touch the tensors, it drops them and then settles its future with the first failure.
class Tally {
 public:
  explicit Tally(std::vector<Tensor> held = {}) : held_(std::move(held)) {}
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() {
    held_.clear();
    failure_.ok() ? promise_.set_value() : promise_.set_error(failure_);
  }

  [[nodiscard]] Future<void> future() { return promise_.future(); }

  /// `note` and `has_failed` are safe from any thread.
  void note(const Status& outcome) noexcept {
    const std::lock_guard lock(mutex_);
    if (failure_.ok()) failure_ = outcome;
  }
  [[nodiscard]] bool has_failed() noexcept {
    const std::lock_guard lock(mutex_);
    return !failure_.ok();
  }

 private:
  std::vector<Tensor> held_;
  Promise<void> promise_;
  std::mutex mutex_;
  Status failure_;
};

}  // namespace rondo
