// What a runtime keeps of the host's latest checkpoint until it ends.
#pragma once

#include <memory>
#include <optional>

#include "rondo/future.hpp"

namespace rondo {

struct HostCheckpoint {
  /// Keeps other jobs off the path; see program/checkpoint/lock.hpp.
  std::shared_ptr<const void> lock;
  /// Succeeds when the latest save has ended, however that was.
  std::optional<Future<void>> written;
};

}  // namespace rondo
