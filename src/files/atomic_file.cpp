#include "files/atomic_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/fail.hpp"
#include "files/links.hpp"

namespace rondo {

AtomicFile::AtomicFile(std::filesystem::path path, std::filesystem::path partial)
    : given_(std::move(path)), target_(link_target(given_)), partial_(std::move(partial)) {
  if (partial_.empty()) (partial_ = target_) += ".partial";
  struct stat old = {};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || !target_.has_filename())) fail_with(errno);
  // A rename would replace a device or a pipe, and not write to it.
  if (exists && !S_ISREG(old.st_mode)) {
    fail(Code::unavailable, "cannot write \"{}\": it is not a regular file", given_.string());
  }
  const std::filesystem::path folder = target_.parent_path() / ".";
  folder_ = Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder_.is_open()) fail_with(errno);
  open_partial();
  // Some file systems have no modes, so a failure is passed over.
  if (exists) fchmod(file_.number(), (old.st_mode & 0777) | S_IWUSR);
}

AtomicFile::~AtomicFile() {
  if (file_.is_open()) unlink(partial_.c_str());
}

void AtomicFile::open_partial() {
  Descriptor file(
      open(partial_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666));
  if (!file.is_open()) fail_with(errno);
  // Where the file system has no locks, it does without. A writer that held the lock a moment ago
  // may have renamed this very file, which is then the good one.
  const bool is_locked = flock(file.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat opened = {};
  struct stat named = {};
  if (fstat(file.number(), &opened) != 0) fail_with(errno);
  if (is_locked || stat(partial_.c_str(), &named) != 0 || named.st_ino != opened.st_ino) {
    fail(Code::unavailable, "cannot write \"{}\": another job is writing it; give each its own",
         given_.string());
  }
  if (ftruncate(file.number(), 0) != 0) fail_with(errno);
  file_ = std::move(file);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.number(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with(errno);
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void AtomicFile::sync() {
  if (fsync(file_.number()) != 0) fail_with(errno);
}

void AtomicFile::commit() {
  sync();
  if (std::rename(partial_.c_str(), target_.c_str()) != 0) fail_with(errno);
  file_ = Descriptor();
  // EINVAL: this file system has no such thing for a folder.
  if (fsync(folder_.number()) != 0 && errno != EINVAL) fail_with(errno);
}

void AtomicFile::fail_with(int number) const { fail_to_write(given_, number); }

void fail_to_write(const std::filesystem::path& path, int number) {
  const bool is_full = number == ENOSPC || number == EDQUOT || number == EFBIG;
  fail(is_full ? Code::resource_exhausted : Code::unavailable, "cannot write \"{}\": {}{}",
       path.string(), std::generic_category().message(number),
       is_full ? "; it is left as it was, and needs room for a second file beside it" : "");
}

}  // namespace rondo
