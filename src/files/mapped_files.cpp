#include "files/mapped_files.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "core/buffer.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr std::size_t least_mapped_bytes = std::size_t{1} << 20;
// Each keeps a descriptor, of which a process often has only 1,024.
constexpr std::size_t most_mapped_files = 256;
// Two writes within one tick of the kernel's clock give a file the same time.
constexpr std::chrono::milliseconds longest_tick{20};

std::chrono::duration<long double> written_at(const struct stat& status) {
  return std::chrono::duration<long double>(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

}  // namespace

Tensor MappedFiles::map(const std::filesystem::path& path, int descriptor, std::size_t offset,
                        const TensorType& type) {
  const std::size_t bytes = checked_bytes(type);
  struct stat status = {};
  // Every bool must be looked at, since only 0 and 1 are valid.
  if (bytes < least_mapped_bytes || type.dtype == DType::boolean ||
      (offset % size_of(type.dtype) != 0 && misaligned_ == Misaligned::read) ||
      fstat(descriptor, &status) != 0 || std::cmp_less(status.st_size, offset + bytes) ||
      !watch(path, descriptor, status))
    return {};
  const std::size_t lead = offset % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* const pages = mmap(nullptr, lead + bytes, PROT_READ, MAP_PRIVATE, descriptor,
                           static_cast<off_t>(offset - lead));
  if (pages == MAP_FAILED) return {};
  Tensor tensor = Buffer::part_of(
      Tensor::borrow(pages, type.dtype, type.shape, [=] { munmap(pages, lead + bytes); }), lead,
      type);
  // Borrowed memory starts as the host's, which the runtime's state would copy.
  Buffer::disclaim(tensor);
  std::ignore = Buffer::claim(tensor, Holder::state);
  return tensor;
}

bool MappedFiles::watch(const std::filesystem::path& path, int descriptor,
                        const struct stat& status) {
  const auto is_same = [&](const File& file) {
    return file.status.st_dev == status.st_dev && file.status.st_ino == status.st_ino;
  };
  if (std::ranges::any_of(files_, is_same)) return true;
  Descriptor own(files_.size() < most_mapped_files ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1);
  if (!own.is_open()) return false;
  files_.push_back({path, std::move(own), status});
  const auto age = std::chrono::system_clock::now().time_since_epoch() - written_at(status);
  if (abs(age) < longest_tick) std::this_thread::sleep_for(longest_tick - age);
  return true;
}

// The time of the last change of status would not do: a rename over the file changes that too.
void MappedFiles::check_unchanged() const {
  for (const auto& [path, descriptor, then] : files_) {
    struct stat now = {};
    if (fstat(descriptor.number(), &now) == 0 && now.st_size == then.st_size &&
        written_at(now) == written_at(then))
      continue;
    fail(Code::failed_precondition,
         "\"{}\" was changed while the program had it mapped; load the program again, and replace "
         "such a file by renaming a new one over it",
         path.string());
  }
}

}  // namespace rondo
