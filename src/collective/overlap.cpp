#include "collective/overlap.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace rondo {
namespace {

// Whether the algorithms allow for the way in which its input lies in its output.
bool is_in_place(const Member& member, std::span<const std::int64_t> places, std::int64_t row) {
  const CollectiveKind kind = member.call->kind;
  if (kind == CollectiveKind::all_gather) {
    return member.input.data() ==
           member.output.data() + static_cast<std::size_t>(places[member.participant] * row) *
                                      size_of(member.input.dtype());
  }
  return (kind == CollectiveKind::all_reduce || kind == CollectiveKind::broadcast) &&
         member.input.data() == member.output.data();
}

[[noreturn]] void refuse_overlap(const Member& one, const Member& other) {
  one.blame({Code::invalid_argument,
             &one != &other
                 ? fmt::format("its memory overlaps that of {}; give each member its own",
                               to_string(other.device()))
             : one.pieces.empty() ? "its output overlaps its input; give it separate memory"
                                  : "two of its parts overlap; give each once"});
}

}  // namespace

void OverlapCheck::add(const Member& member, const std::byte* data, std::size_t bytes,
                       bool is_written) {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  if (bytes > 0) ranges_.push_back({begin, begin + bytes, &member, is_written});
}

void OverlapCheck::check(std::span<Member* const> members, std::span<const std::int64_t> places,
                         std::int64_t row) {
  ranges_.clear();
  for (const Member* member : members) {
    if (!member->destination || member->is_proxy) continue;
    const std::size_t element_bytes = size_of(member->input.dtype());
    for (const Member::Piece& piece : member->pieces)
      add(*member, piece.data, static_cast<std::size_t>(piece.count) * element_bytes, true);
    if (!member->pieces.empty()) continue;
    add(*member, member->output.data(), member->output.bytes(), true);
    if (!is_in_place(*member, places, row))
      add(*member, member->input.data(), member->input.bytes(), false);
  }
  if (ranges_.size() < 2) return;
  std::ranges::sort(ranges_, {}, &Range::begin);
  // Of the ranges so far, the one that reaches furthest, and the written one that does.
  Range furthest;
  Range furthest_written;
  for (const Range& range : ranges_) {
    const Range& rival = range.is_written ? furthest : furthest_written;
    if (range.begin < rival.end) refuse_overlap(*range.member, *rival.member);
    if (range.end > furthest.end) furthest = range;
    if (range.is_written) furthest_written = range;
  }
}

}  // namespace rondo
