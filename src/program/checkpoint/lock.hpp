// Keeping a checkpoint to one job.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>

#include "core/descriptor.hpp"

namespace rondo {

/// A lock on the file `PATH.lock`, which it makes and removes. The system lifts the lock of a job
/// that is killed.
class CheckpointLock {
 public:
  /// Throws `failed_precondition` if another job has it, and `unavailable` if it cannot be made.
  explicit CheckpointLock(const std::filesystem::path& checkpoint);
  CheckpointLock(const CheckpointLock&) = delete;
  CheckpointLock& operator=(const CheckpointLock&) = delete;
  ~CheckpointLock();

  /// Throws `failed_precondition` if a running job has that file as its checkpoint.
  static void check_free(const std::filesystem::path& file);
  static std::filesystem::path file_for(const std::filesystem::path& checkpoint);

  /// Puts the checkpoint's lock in `holder`, in place of what is there. The runtimes of one host
  /// are one job, and share it. Safe from any thread.
  static void hold_for_host(const std::filesystem::path& checkpoint,
                            std::shared_ptr<const void>& holder);

 private:
  [[nodiscard]] bool is_in_place() const noexcept;

  std::filesystem::path path_;
  Descriptor file_;
  pid_t process_ = getpid();
};

}  // namespace rondo
