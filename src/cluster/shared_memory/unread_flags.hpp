// Which of a process's queues have something to read, as a bit for each writer in the reader's own
// shared file. A poll then reads one word for 64 peers, and not a page of each.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rondo {

/// Safe from any thread. The flags are sequentially consistent, and so publish what was written
/// before them, and pair with the doorbell as the queues do.
class UnreadFlags {
 public:
  static constexpr std::size_t bytes_for(std::size_t writers) noexcept {
    return (writers + bits_a_word - 1) / bits_a_word * sizeof(std::uint64_t);
  }

  /// `memory` is zero at first.
  UnreadFlags(std::byte* memory, std::size_t writers) noexcept
      : words_(reinterpret_cast<std::uint64_t*>(memory),
               bytes_for(writers) / sizeof(std::uint64_t)) {}

  void raise(std::size_t writer) noexcept {
    std::atomic_ref(words_[writer / bits_a_word])
        .fetch_or(std::uint64_t{1} << writer % bits_a_word);
  }
  [[nodiscard]] bool is_any_raised() const noexcept {
    return std::ranges::any_of(words_,
                               [](std::uint64_t& word) { return std::atomic_ref(word) != 0; });
  }
  /// Lowers the flags that are raised, and then calls `read` with each one's writer.
  template <class Read>
  void take(const Read& read) {
    for (std::size_t index = 0; index < words_.size(); ++index) {
      const std::atomic_ref word(words_[index]);
      if (word == 0) continue;
      for (std::uint64_t bits = word.exchange(0); bits != 0; bits &= bits - 1)
        read(index * bits_a_word + static_cast<std::size_t>(std::countr_zero(bits)));
    }
  }

 private:
  static constexpr std::size_t bits_a_word = 64;

  std::span<std::uint64_t> words_;
};

}  // namespace rondo
