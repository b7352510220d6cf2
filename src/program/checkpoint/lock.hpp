// Keeping a checkpoint to one job.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>

#include "core/descriptor.hpp"

namespace rondo {

/// A lock on the file `PATH.lock`, which it makes and removes. The system lifts the lock of a job
/// that is killed.
class CheckpointLock {
 public:
  /// Throws `failed_precondition` if another job has it, and `unavailable` if it cannot be made.
  /// A process takes it over from another of the same `job`, which has then been left out of that.
  /// It removes what killed saves have left.
  explicit CheckpointLock(const std::filesystem::path& checkpoint, const std::string& job = {});
  CheckpointLock(const CheckpointLock&) = delete;
  CheckpointLock& operator=(const CheckpointLock&) = delete;
  ~CheckpointLock();

  /// Throws `failed_precondition` if a running job has that file as its checkpoint.
  static void check_free(const std::filesystem::path& file);
  /// Whether this process can see the lock that another has made.
  [[nodiscard]] static bool is_visible(const std::filesystem::path& checkpoint);
  static std::filesystem::path file_for(const std::filesystem::path& checkpoint);

  /// Puts the checkpoint's lock in `holder`, in place of what is there. The runtimes of one host
  /// are one job, and share it. Safe from any thread.
  static void hold_for_host(const std::filesystem::path& checkpoint, const std::string& job,
                            std::shared_ptr<const void>& holder);

 private:
  [[nodiscard]] bool is_in_place() const noexcept;
  [[nodiscard]] bool is_held_by(const std::string& job) const;

  std::filesystem::path path_;
  Descriptor file_;
  pid_t process_ = getpid();
};

}  // namespace rondo
