#include "cluster/shared_memory/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <utility>

#include "cluster/shared_memory/system_call.hpp"

namespace rondo {
namespace {

constexpr std::uint64_t first_extent_bytes = std::uint64_t{1} << 20;

std::size_t extent_of(std::uint64_t offset) {
  return static_cast<std::size_t>(std::bit_width(offset / first_extent_bytes + 1)) - 1;
}
std::uint64_t bytes_of_extent(std::size_t extent) { return first_extent_bytes << extent; }
std::uint64_t start_of_extent(std::size_t extent) {
  return bytes_of_extent(extent) - first_extent_bytes;
}

}  // namespace

SharedFile::SharedFile()
    : file_(check_system_call(memfd_create("rondo", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                              "make shared memory")) {
  check_system_call(fchmod(descriptor(), S_IRUSR | S_IWUSR), "make shared memory private");
  // A process that touched memory which had been cut off would get a signal.
  check_system_call(fcntl(descriptor(), F_ADD_SEALS, F_SEAL_SHRINK), "seal shared memory");
}

SharedFile::SharedFile(Descriptor file) noexcept : file_(std::move(file)) {}

SharedFile::~SharedFile() {
  for (std::size_t extent = 0; extent < extents_.size(); ++extent) {
    if (std::byte* const start = extents_[extent]) munmap(start, bytes_of_extent(extent));
  }
}

std::uint64_t SharedFile::allocate(std::size_t bytes) {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t whole_pages = (bytes + page - 1) / page * page;
  const std::lock_guard lock(mutex_);
  // Extents need not be neighbours in memory, so nothing may lie across two.
  while (allocated_ + whole_pages > length_) {
    const std::uint64_t longer = length_ + bytes_of_extent(extent_of(length_));
    check_system_call(ftruncate(descriptor(), static_cast<off_t>(longer)), "grow shared memory");
    allocated_ = std::exchange(length_, longer);
  }
  return std::exchange(allocated_, allocated_ + whole_pages);
}

std::byte* SharedFile::at(std::uint64_t offset) {
  const std::size_t extent = extent_of(offset);
  std::atomic<std::byte*>& start = extents_.at(extent);
  if (start == nullptr) {
    const std::lock_guard lock(mutex_);
    if (start == nullptr) {
      void* const mapped =
          mmap(nullptr, bytes_of_extent(extent), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor(),
               static_cast<off_t>(start_of_extent(extent)));
      check_system_call(mapped == MAP_FAILED ? -1 : 0, "map shared memory");
      start = static_cast<std::byte*>(mapped);
    }
  }
  return start.load() + (offset - start_of_extent(extent));
}

}  // namespace rondo
