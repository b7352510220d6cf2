// The guard of the flag that locks a future.
#pragma once

#include "core/spin_lock.hpp"

namespace rondo::detail {

class Locked {
 public:
  explicit Locked(std::atomic<bool>& flag) noexcept : lock_{flag} { lock_.lock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { lock_.unlock(); }

 private:
  BasicSpinLock<std::atomic<bool>&> lock_;
};

}  // namespace rondo::detail
