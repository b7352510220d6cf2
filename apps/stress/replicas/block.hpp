// Memory that the harness lends to the runtime, between guard bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace rondo::stress {

class Block {
 public:
  /// The block is aligned to `alignment` and to no more, which must be 8 or less.
  Block(std::size_t bytes, std::size_t alignment)
      : margin_(guard_bytes + alignment), storage_(bytes + 2 * margin_, guard) {}

  [[nodiscard]] std::span<std::byte> bytes() noexcept {
    return std::span(storage_).subspan(margin_, storage_.size() - 2 * margin_);
  }

  /// Poisons it, so that a late read gives a wrong result, and frees it unless it is to be kept.
  /// False if the guards have been written to.
  [[nodiscard]] bool take_back(bool keeps) noexcept {
    const bool is_intact = is_all(std::span(storage_).first(margin_), guard) &&
                           is_all(std::span(storage_).last(margin_), guard);
    std::ranges::fill(storage_, poison);
    if (!keeps) storage_ = std::vector<std::byte>();
    return is_intact;
  }

  /// After `take_back`.
  [[nodiscard]] bool was_written_late() const noexcept { return !is_all(storage_, poison); }

 private:
  static constexpr std::size_t guard_bytes = 64;
  static constexpr std::byte guard{0xa5};
  static constexpr std::byte poison{0xdb};

  static bool is_all(std::span<const std::byte> bytes, std::byte wanted) noexcept {
    return std::ranges::all_of(bytes, [&](std::byte each) { return each == wanted; });
  }

  std::size_t margin_;
  std::vector<std::byte> storage_;
};

}  // namespace rondo::stress
