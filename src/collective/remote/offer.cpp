#include "collective/remote/offer.hpp"

#include <algorithm>

namespace rondo {
namespace {

// What members must agree on, and what else follows.
struct Head {
  std::uint64_t whole_call;
  std::int64_t root;
  std::int64_t offset;
  CollectiveKind kind;
  Reduce reduce;
  AlgorithmChoice algorithm;
  bool wrap;
  bool has_destination;
  bool has_lengths;
  bool has_pieces;
  std::uint8_t traits;
};
constexpr std::uint8_t keyed = 1;
// It has a site or a description.
constexpr std::uint8_t annotated = 2;

void write_member(WireWriter& writer, const Member& member, bool with_elements) {
  const CollectiveCall& call = *member.call;
  const bool is_annotated = !member.site.empty() || !member.description.empty();
  const auto traits =
      static_cast<std::uint8_t>((member.has_key() ? keyed : 0) | (is_annotated ? annotated : 0));
  writer.put(Head{member.whole_call, call.root, call.offset, call.kind, call.reduce, call.algorithm,
                  call.wrap, static_cast<bool>(member.destination),
                  static_cast<bool>(member.lengths), !member.pieces.empty(), traits});
  writer.put_text(member.label);
  if (is_annotated) {
    writer.put_text(member.site);
    writer.put_text(member.description);
  }
  writer.put_type(member.signature().type);
  if (member.destination) writer.put_type(member.destination.type());
  if (member.lengths) writer.put_tensor(member.lengths);
  if (!member.pieces.empty()) writer.put(member.pieces.size());
  for (const Member::Piece& piece : member.pieces) writer.put(piece.count);
  if (!with_elements || !member.gives_elements()) return;
  writer.align();
  if (member.pieces.empty()) writer.put_bytes(member.input.data(), member.input.bytes());
  for (const Member::Piece& piece : member.pieces)
    writer.put_bytes(piece.data,
                     static_cast<std::size_t>(piece.count) * size_of(member.input.dtype()));
}

}  // namespace

void write_offer(std::string& offer, std::uint64_t name, const Span& span,
                 std::span<Member* const> members, std::size_t most_bytes) {
  std::size_t bytes = 0;
  bool is_on_host = true;
  for (const std::size_t seat : span.local_seats) {
    const Member& member = *members[seat];
    if (member.gives_elements()) bytes += member.input.bytes();
    // A receiver's owner does its own copying.
    is_on_host = is_on_host && (member.expected != nullptr ||
                                (!member.input.card() && !member.destination.card()));
  }
  const bool with_elements = is_on_host && bytes <= most_bytes;
  WireWriter writer(offer);
  writer.put(with_elements);
  for (const std::size_t seat : span.local_seats)
    write_member(writer, *members[seat], with_elements);
  writer.put(name);
}

bool offers_elements(std::string_view offer) noexcept { return !offer.empty() && offer[0] != 0; }

std::uint64_t name_in_offer(std::string_view offer) {
  return WireReader(offer.substr(offer.size() - sizeof(std::uint64_t))).take<std::uint64_t>();
}

void Participants::read(const Span& span, std::vector<Vote>& votes,
                        std::span<Member* const> local) {
  const std::size_t seats = span.owners.size();
  while (proxies_.size() < seats) proxies_.emplace_back();
  members_.resize(seats);
  readers_.assign(votes.size(), WireReader({}));
  has_elements_ = true;
  for (const std::size_t process : span.processes) {
    readers_[process] = WireReader(votes[process].payload);
    has_elements_ = readers_[process].take<bool>() && has_elements_;
  }
  for (std::size_t seat = 0; seat < seats; ++seat) {
    WireReader& reader = readers_[span.owners[seat]];
    Proxy& proxy = proxies_[seat];
    Member& member = proxy.member;
    const auto head = reader.take<Head>();
    proxy.call.kind = head.kind;
    proxy.call.reduce = head.reduce;
    proxy.call.algorithm = head.algorithm;
    proxy.call.wrap = head.wrap;
    proxy.call.root = head.root;
    proxy.call.offset = head.offset;
    member.whole_call = head.whole_call;
    member.is_proxy = true;
    member.is_keyed_proxy = (head.traits & keyed) != 0;
    member.meeting = &span.meeting;
    member.seat = seat;
    member.call = &proxy.call;
    member.label = reader.take_text();
    const bool is_annotated = (head.traits & annotated) != 0;
    member.site = is_annotated ? reader.take_text() : std::string_view();
    member.description = is_annotated ? reader.take_text() : std::string_view();
    proxy.type = reader.take_type();
    const bool receives = head.kind == CollectiveKind::receive;
    member.expected = receives ? &proxy.type : nullptr;
    const TensorType destination = head.has_destination ? reader.take_type() : TensorType{};
    if (head.has_lengths) member.lengths = reader.take_tensor();
    proxy.pieces.resize(head.has_pieces ? reader.take<std::size_t>() : 0);
    for (Member::Piece& piece : proxy.pieces) piece.count = reader.take<std::int64_t>();
    member.pieces = proxy.pieces;
    std::byte* elements = nullptr;
    if (offers_elements(votes[span.owners[seat]].payload) && member.gives_elements()) {
      const std::size_t width = size_of(proxy.type.dtype);
      reader.align();
      elements = const_cast<std::byte*>(
          reader.take_bytes(static_cast<std::size_t>(proxy.type.shape.count()) * width));
      std::int64_t end = 0;
      for (Member::Piece& piece : proxy.pieces) {
        piece.data = elements + static_cast<std::size_t>(end) * width;
        piece.end = end += piece.count;
      }
    }
    members_[seat] = local[seat] != nullptr ? local[seat] : &member;
    if (local[seat] != nullptr) continue;
    if (!receives) member.input = proxy.input.typed(proxy.type, elements);
    if (head.has_destination) member.destination = proxy.destination.typed(destination);
  }
}

void Participants::clear() noexcept {
  for (std::size_t seat = 0; seat < members_.size(); ++seat) {
    Member& member = proxies_[seat].member;
    for (Tensor* tensor : {&member.input, &member.destination, &member.lengths, &member.output,
                           &member.wide_partial})
      tensor->reset();
  }
}

}  // namespace rondo
