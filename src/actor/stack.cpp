#include "actor/stack.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "core/fail.hpp"

namespace rondo {
namespace {

// Wide, so that a frame with a large array does not step over it, and a multiple of any page size.
constexpr std::size_t guard_bytes = std::size_t{1} << 20;

}  // namespace

Stack::Stack(std::size_t bytes, const char* user, const char* remedy) {
  const auto refuse_stack = [&](int error) {
    fail(Code::resource_exhausted, "{} cannot have a stack of {} bytes: {}; {}", user, bytes,
         std::generic_category().message(error), remedy);
  };
  const std::size_t size = guard_bytes + bytes;
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (start == MAP_FAILED) refuse_stack(errno);
  if (mprotect(start, guard_bytes, PROT_NONE) != 0) {
    const int error = errno;
    munmap(start, size);
    refuse_stack(error);
  }
  // A huge page would commit megabytes at the first touch.
  madvise(start, size, MADV_NOHUGEPAGE);
  mapping_ = {static_cast<std::byte*>(start), size};
}

Stack::~Stack() { munmap(mapping_.data(), mapping_.size()); }

std::span<std::byte> Stack::usable() const noexcept { return mapping_.subspan(guard_bytes); }

}  // namespace rondo
