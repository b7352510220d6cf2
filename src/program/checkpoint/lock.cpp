#include "program/checkpoint/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <tuple>

#include "core/fail.hpp"
#include "files/links.hpp"
#include "program/checkpoint/shards.hpp"

namespace rondo {

CheckpointLock::CheckpointLock(const std::filesystem::path& checkpoint, const std::string& job)
    : path_(file_for(checkpoint)) {
  ShardFolder(checkpoint).check_is_not_orphaned();
  // A job that is just ending may remove the file between its opening here and its locking.
  while (!is_in_place()) {
    file_ = Descriptor(
        open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666));
    if (!file_.is_open()) {
      fail(Code::unavailable, "cannot write \"{}\": {}", checkpoint.string(),
           std::generic_category().message(errno));
    }
    // Where the file system has no locks, it does without.
    if (flock(file_.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) continue;
    if (!is_held_by(job) || unlink(path_.c_str()) != 0) {
      fail(Code::failed_precondition,
           "\"{}\" is the checkpoint of another job, which is still running; give each its own",
           checkpoint.string());
    }
    // The holder may have been alone, and frozen while it wrote this.
    unlink((link_target(checkpoint) += ".partial").c_str());
  }
  // A failure only keeps the job from taking the lock over.
  if (ftruncate(file_.number(), 0) == 0)
    std::ignore = pwrite(file_.number(), job.data(), job.size(), 0);
  ShardFolder(checkpoint).remove_leftovers();
}

bool CheckpointLock::is_held_by(const std::string& job) const {
  std::string holder(job.size(), '\0');
  return !job.empty() && pread(file_.number(), holder.data(), holder.size(), 0) >= 0 &&
         holder == job;
}

CheckpointLock::~CheckpointLock() {
  // A forked child shares the lock, which its parent still needs.
  if (process_ == getpid() && is_in_place()) unlink(path_.c_str());
}

void CheckpointLock::check_free(const std::filesystem::path& file) {
  const Descriptor lock(open(file_for(file).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!lock.is_open() || flock(lock.number(), LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
    return;
  fail(Code::failed_precondition,
       "\"{}\" is the checkpoint of another job, which is still running; name another file",
       file.string());
}

bool CheckpointLock::is_visible(const std::filesystem::path& checkpoint) {
  const std::filesystem::path file = file_for(checkpoint);
  // Opening the folder makes an NFS client forget that the file was missing.
  const Descriptor folder(open(file.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return access(file.c_str(), F_OK) == 0;
}

std::filesystem::path CheckpointLock::file_for(const std::filesystem::path& checkpoint) {
  std::error_code left_to_the_open;
  return weakly_canonical(absolute(link_target(checkpoint), left_to_the_open), left_to_the_open) +=
         ".lock";
}

void CheckpointLock::hold_for_host(const std::filesystem::path& checkpoint, const std::string& job,
                                   std::shared_ptr<const void>& holder) {
  static std::mutex mutex;
  static std::map<std::filesystem::path, std::weak_ptr<const CheckpointLock>> held;
  const std::scoped_lock guard(mutex);
  std::erase_if(held, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const CheckpointLock>& known = held[file_for(checkpoint)];
  std::shared_ptr<const CheckpointLock> lock = known.lock();
  if (!lock || !lock->is_in_place())
    known = lock = std::make_shared<CheckpointLock>(checkpoint, job);
  holder = std::move(lock);
}

bool CheckpointLock::is_in_place() const noexcept {
  struct stat opened = {};
  struct stat named = {};
  return file_.is_open() && fstat(file_.number(), &opened) == 0 &&
         stat(path_.c_str(), &named) == 0 && named.st_ino == opened.st_ino;
}

}  // namespace rondo
