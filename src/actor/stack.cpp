#include "actor/stack.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "core/fail.hpp"

namespace rondo {
namespace {

// Wide, so that a frame with a large array does not step over it, and a multiple of any page size.
constexpr std::size_t guard_bytes = std::size_t{1} << 20;

[[noreturn]] void refuse_stack(std::size_t bytes, int error) {
  fail(Code::resource_exhausted,
       "a replica cannot have a stack of {} bytes: {}; lower replica_stack_bytes", bytes,
       std::generic_category().message(error));
}

}  // namespace

Stack::Stack(std::size_t bytes) {
  const std::size_t size = guard_bytes + bytes;
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (start == MAP_FAILED) refuse_stack(bytes, errno);
  if (mprotect(start, guard_bytes, PROT_NONE) != 0) {
    const int error = errno;
    munmap(start, size);
    refuse_stack(bytes, error);
  }
  // A huge page would commit megabytes at the first touch.
  madvise(start, size, MADV_NOHUGEPAGE);
  mapping_ = {static_cast<std::byte*>(start), size};
}

Stack::~Stack() { munmap(mapping_.data(), mapping_.size()); }

std::span<std::byte> Stack::usable() const noexcept { return mapping_.subspan(guard_bytes); }

}  // namespace rondo
