// Large pages are quicker to touch first, and to stream through.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace rondo {

/// Asks for as many as fit whole in that memory. The kernel may say no.
inline void ask_for_large_pages(void* memory, std::size_t bytes) noexcept {
  constexpr std::size_t page = std::size_t{2} << 20;
  if (std::align(page, page, memory, bytes) != nullptr)
    madvise(memory, bytes / page * page, MADV_HUGEPAGE);
}

}  // namespace rondo
