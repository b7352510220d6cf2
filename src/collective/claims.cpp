#include "collective/claims.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <mutex>

namespace rondo {
namespace {

unsigned length_class(const MemoryClaim& claim) noexcept {
  return static_cast<unsigned>(63 - std::countl_zero(claim.bytes));
}

Status clash(const MemoryClaim& claim, const MemoryClaim& rival) {
  const Member& other = *rival.member;
  return claim.member->cite(
      {Code::invalid_argument,
       fmt::format("{}: memory that it {} overlaps memory that {} of {} on {}{} still {}; wait for "
                   "that call first, or give each its own",
                   to_string(claim.member->device()), claim.is_written ? "writes" : "reads",
                   name_of(other.call->kind), to_string(*other.meeting), to_string(other.device()),
                   other.site.empty() ? "" : fmt::format(" ({})", other.site),
                   rival.is_written ? "writes" : "reads")});
}

}  // namespace

const MemoryClaim* MemoryClaims::Index::find_rival(const MemoryClaim& claim) const noexcept {
  for (std::uint64_t left = used; left != 0; left &= left - 1) {
    const int length = std::countr_zero(left);
    const std::uintptr_t longest = (std::uintptr_t{2} << length) - 1;
    const Claims& claims = by_length[static_cast<std::size_t>(length)];
    for (auto other = claims.lower_bound(claim.begin - std::min(claim.begin, longest));
         other != claims.end() && other->begin < claim.begin + claim.bytes; ++other) {
      if (other->begin + other->bytes > claim.begin &&
          (claim.member == nullptr || other->member->key != claim.member->key)) {
        return &*other;
      }
    }
  }
  return nullptr;
}

const MemoryClaim* MemoryClaims::find_rival(const MemoryClaim& claim) const noexcept {
  const MemoryClaim* const rival = writes_.find_rival(claim);
  return rival == nullptr && claim.is_written ? reads_.find_rival(claim) : rival;
}

// The release pairs with the acquire in are_free.
void MemoryClaims::note_whether_empty() noexcept {
  is_empty_.store((writes_.used | reads_.used) == 0, std::memory_order_release);
}

bool MemoryClaims::are_free(std::initializer_list<MemoryClaim> claims) noexcept {
  if (is_empty_.load(std::memory_order_acquire)) return true;
  const std::lock_guard lock(lock_);
  return std::ranges::none_of(claims, [&](const MemoryClaim& claim) {
    return claim.bytes > 0 && find_rival(claim) != nullptr;
  });
}

Status MemoryClaims::take(std::span<MemoryClaim> claims) {
  const std::lock_guard lock(lock_);
  for (const MemoryClaim& claim : claims) {
    if (const MemoryClaim* const rival = find_rival(claim)) return clash(claim, *rival);
  }
  for (MemoryClaim& claim : claims) {
    Index& index = claim.is_written ? writes_ : reads_;
    index.by_length[length_class(claim)].insert(claim);
    index.used |= std::uint64_t{1} << length_class(claim);
  }
  note_whether_empty();
  return {};
}

void MemoryClaims::give_back(std::span<MemoryClaim> claims) noexcept {
  const std::lock_guard lock(lock_);
  for (const MemoryClaim& claim : claims) {
    Index& index = claim.is_written ? writes_ : reads_;
    Claims& alike = index.by_length[length_class(claim)];
    alike.erase(alike.iterator_to(claim));
    if (alike.empty()) index.used &= ~(std::uint64_t{1} << length_class(claim));
  }
  note_whether_empty();
}

}  // namespace rondo
