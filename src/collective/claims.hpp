// The host's memory that calls in flight read and write. No call may write what another uses.
#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/set.hpp>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "collective/member.hpp"
#include "core/spin_lock.hpp"

namespace rondo {

struct MemoryClaim
    : boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>,
                                      boost::intrusive::optimize_size<true>> {
  std::uintptr_t begin = 0;
  /// Above 0.
  std::size_t bytes = 0;
  const Member* member = nullptr;
  bool is_written = false;
};

/// Safe from any thread.
class MemoryClaims {
 public:
  /// Takes all of one enrolled member's claims, or else none, and gives why. Overlap within an
  /// instance is left to `OverlapCheck`, which knows what its algorithm allows.
  [[nodiscard]] Status take(std::span<MemoryClaim> claims);
  void give_back(std::span<MemoryClaim> claims) noexcept;
  /// Whether nothing that has been taken is in the way of those, which have no member and may be
  /// empty. It takes none.
  [[nodiscard]] bool are_free(std::initializer_list<MemoryClaim> claims) noexcept;

 private:
  struct ByBegin {
    using type = std::uintptr_t;  // NOLINT(readability-identifier-naming): Boost's name
    type operator()(const MemoryClaim& claim) const noexcept { return claim.begin; }
  };
  using Claims = boost::intrusive::multiset<MemoryClaim, boost::intrusive::key_of_value<ByBegin>,
                                            boost::intrusive::constant_time_size<false>>;
  /// The reads, or the writes, by the logarithm of their length. Within one of those, a claim that
  /// reaches an address starts only a little before it, so a search need not look far back.
  struct Index {
    /// A bit for each that is not empty.
    std::uint64_t used = 0;
    std::array<Claims, 64> by_length;

    [[nodiscard]] const MemoryClaim* find_rival(const MemoryClaim& claim) const noexcept;
  };

  [[nodiscard]] const MemoryClaim* find_rival(const MemoryClaim& claim) const noexcept;
  /// The caller holds the lock.
  void note_whether_empty() noexcept;

  /// The flag may be read without the lock, which members on a board would otherwise fight over.
  std::atomic<bool> is_empty_ = true;
  SpinLock lock_;
  Index writes_;
  Index reads_;
};

}  // namespace rondo
