// The memory that one process shares with the others of its host. It is a file with no name, so the
// system frees it when the last of them ends, however that happens. Only its maker adds to it, and
// only pages that have been written take up memory.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "core/descriptor.hpp"

namespace rondo {

/// Safe from any thread.
class SharedFile {
 public:
  /// Makes an empty one.
  SharedFile();
  /// Opens one that another process has made.
  explicit SharedFile(Descriptor file) noexcept;
  ~SharedFile();

  [[nodiscard]] int descriptor() const noexcept { return file_.number(); }

  /// For the maker. Gives the offset of that many more bytes, which are zero and start a page.
  [[nodiscard]] std::uint64_t allocate(std::size_t bytes);
  /// The address in this process of an offset that `allocate` gave.
  [[nodiscard]] std::byte* at(std::uint64_t offset);

 private:
  Descriptor file_;
  /// The file is mapped in extents, as they come into use. Each is twice as long as the one before.
  std::array<std::atomic<std::byte*>, 24> extents_{};
  /// Guards growing and mapping.
  std::mutex mutex_;
  std::uint64_t allocated_ = 0;
  std::uint64_t length_ = 0;
};

}  // namespace rondo
