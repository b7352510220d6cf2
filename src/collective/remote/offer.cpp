#include "collective/remote/offer.hpp"

#include <algorithm>
#include <bit>
#include <cfenv>

#include "actor/float_mode.hpp"
#include "collective/combiner.hpp"

namespace rondo {
namespace {

using Listing = Participants::Listing;

// A relay sends its children all the terms that do not combine. So beyond this many processes, each
// offers so much fewer of those that their total stays the same.
constexpr std::size_t most_full_offers = 16;

struct OfferHead {
  std::uint64_t name;
  std::uint32_t listings;
  std::uint16_t has_elements;
  std::uint16_t is_uniform;
};

// What members must agree on, and what else follows. Signatures are compared as bytes.
struct SignatureHead {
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
  bool has_key;
};
static_assert(std::has_unique_object_representations_v<SignatureHead>);

struct TermHead {
  std::uint32_t participant;
  std::uint32_t ranks;
  std::size_t bytes;
};

bool sums_pairwise(CollectiveKind kind, AlgorithmChoice algorithm, const CollectiveTuning& tuning) {
  return kind == CollectiveKind::all_reduce && algorithm == AlgorithmChoice::automatic &&
         tuning.automatic->order == Order::pairwise;
}

bool gives_all_one_term(CollectiveKind kind, AlgorithmChoice algorithm,
                        const CollectiveTuning& tuning) {
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::barrier ||
         sums_pairwise(kind, algorithm, tuning);
}

// A check that depends on the participant may fail for any member, which must then be listed to be
// named.
bool is_checked_by_participant(const Member& member, std::size_t ranks) {
  if (member.call->kind == CollectiveKind::all_to_all) return true;
  const Shape& shape = member.signature().type.shape;
  return member.call->kind == CollectiveKind::reduce_scatter && member.destination &&
         (shape.rank() == 0 || static_cast<std::size_t>(shape[0]) % ranks != 0);
}

// The signature is written as a text is.
void write_signature(std::string& offer, const Member& member) {
  WireWriter writer(offer);
  writer.put(std::size_t{0});
  const std::size_t start = offer.size();
  const CollectiveCall& call = *member.call;
  writer.put(SignatureHead{member.whole_call, call.root, call.offset, call.kind, call.reduce,
                           call.algorithm, call.wrap, static_cast<bool>(member.destination),
                           static_cast<bool>(member.lengths), !member.pieces.empty(),
                           member.has_key()});
  writer.put_type(member.signature().type);
  writer.put_text(member.description);
  if (member.destination) writer.put_type(member.destination.type());
  if (member.lengths) writer.put_tensor(member.lengths);
  if (!member.pieces.empty()) writer.put(member.pieces.size());
  for (const Member::Piece& piece : member.pieces) writer.put(piece.count);
  const std::size_t size = offer.size() - start;
  std::memcpy(offer.data() + start - sizeof size, &size, sizeof size);
}

Listing take_listing(WireReader& reader) {
  return {reader.take<std::size_t>(), reader.take_text(), reader.take_text(), reader.take_text()};
}

void begin_term(WireWriter& writer, std::size_t participant, std::size_t ranks, std::size_t bytes) {
  writer.align();
  writer.put(
      TermHead{static_cast<std::uint32_t>(participant), static_cast<std::uint32_t>(ranks), bytes});
}

void write_term(WireWriter& writer, const OfferedTerm& term) {
  begin_term(writer, term.participant, term.ranks, term.data.size());
  writer.put_bytes(term.data.data(), term.data.size());
}

void take_terms(WireReader& reader, std::vector<OfferedTerm>& terms) {
  while (!reader.rest().empty()) {
    reader.align();
    const auto [participant, ranks, bytes] = reader.take<TermHead>();
    terms.push_back({participant, ranks, {reader.take_bytes(bytes), bytes}});
  }
}

// Writes one term for each of the largest subtrees of the pairwise order that it has all of.
class SubtreeAdder {
 public:
  SubtreeAdder(std::string& offer, const TensorType& type, Reduce reduce, std::size_t ranks)
      : offer_(offer),
        count_(type.shape.count()),
        combiner_(type.dtype, reduce, ranks, Order::pairwise) {}

  void add(std::span<const OfferedTerm> terms, std::size_t first, std::size_t ranks) {
    WireWriter writer(offer_);
    if (terms.size() == 1) write_term(writer, terms[0]);
    if (terms.size() <= 1) return;
    std::size_t present = 0;
    for (const OfferedTerm& term : terms) present += term.ranks;
    if (present < ranks) {
      const std::size_t left = std::bit_floor(ranks - 1);
      const auto middle =
          std::ranges::lower_bound(terms, first + left, {}, &OfferedTerm::participant);
      add({terms.begin(), middle}, first, left);
      return add({middle, terms.end()}, first + left, ranks - left);
    }
    operands_.clear();
    for (const OfferedTerm& term : terms)
      operands_.push_back({term.data.data(), term.ranks > 1, term.ranks});
    const std::size_t bytes = combiner_.bytes_of(count_, true);
    begin_term(writer, first, ranks, bytes);
    offer_.resize(offer_.size() + bytes);
    auto* const sum = reinterpret_cast<std::byte*>(offer_.data()) + offer_.size() - bytes;
    // Votes are read on whichever thread polls, which may be the host's.
    std::fenv_t hosts_mode;
    const bool changes_mode = !has_default_float_mode() && std::fegetenv(&hosts_mode) == 0;
    if (changes_mode) std::fesetenv(FE_DFL_ENV);
    combiner_.combine(operands_, sum, false, count_);
    if (changes_mode) std::fesetenv(&hosts_mode);
  }

 private:
  std::string& offer_;
  std::int64_t count_;
  Combiner combiner_;
  std::vector<Combiner::Term> operands_;
};

}  // namespace

bool write_offer(std::string& offer, std::uint64_t name, const Span& span,
                 std::span<Member* const> members, const CollectiveTuning& tuning) {
  std::size_t bytes = 0;
  bool is_on_host = true;
  for (const std::size_t participant : span.local_participants) {
    const Member& member = *members[participant];
    if (member.gives_elements()) bytes += member.input.bytes();
    // A receiver's owner does its own copying.
    is_on_host = is_on_host && (member.expected != nullptr ||
                                (!member.input.card() && !member.destination.card()));
  }
  const Member& first = *members[span.local_participants[0]];
  std::size_t most_bytes = tuning.offered_bytes;
  if (span.processes.size() > most_full_offers &&
      !gives_all_one_term(first.call->kind, first.call->algorithm, tuning)) {
    most_bytes = most_bytes / span.processes.size() * most_full_offers;
  }
  OfferHead head{name, 0, is_on_host && bytes <= most_bytes,
                 !is_checked_by_participant(first, members.size())};

  WireWriter writer(offer);
  writer.put(head);
  std::size_t first_end = 0;
  for (const std::size_t participant : span.local_participants) {
    const std::size_t start = offer.size();
    writer.put(participant);
    write_signature(offer, *members[participant]);
    const std::string_view signature = std::string_view(offer).substr(start + sizeof participant);
    if (offer.compare(sizeof head + sizeof participant, signature.size(), signature) != 0)
      head.is_uniform = 0;
    writer.put_text(members[participant]->label);
    writer.put_text(members[participant]->site);
    if (head.listings++ == 0) first_end = offer.size();
  }
  if (head.is_uniform != 0) {
    head.listings = 1;
    offer.resize(first_end);
  }
  std::memcpy(offer.data(), &head, sizeof head);

  for (const std::size_t participant : span.local_participants) {
    const Member& member = *members[participant];
    if (head.has_elements == 0 || !member.gives_elements()) continue;
    begin_term(writer, participant, 1, member.input.bytes());
    if (member.pieces.empty()) writer.put_bytes(member.input.data(), member.input.bytes());
    for (const Member::Piece& piece : member.pieces)
      writer.put_bytes(piece.data,
                       static_cast<std::size_t>(piece.count) * size_of(member.input.dtype()));
  }
  return head.has_elements != 0;
}

bool combine_offers(std::span<const VoteRange> offers, const Span& span,
                    const CollectiveTuning& tuning, std::string& combined) {
  OfferHead head{0, 1, 1, 1};
  std::optional<Listing> first;
  std::vector<OfferedTerm> terms;
  for (const VoteRange& offer : offers) {
    WireReader reader(offer.payload);
    const auto own = reader.take<OfferHead>();
    const Listing listing = take_listing(reader);
    if (own.is_uniform == 0 || (first && listing.signature != first->signature)) return false;
    if (!first || listing.participant < first->participant) {
      first = listing;
      head.name = own.name;
    }
    if (own.has_elements == 0) head.has_elements = 0;
    take_terms(reader, terms);
  }
  if (!first) return false;
  WireWriter writer(combined);
  writer.put(head);
  writer.put(first->participant);
  for (const std::string_view text : {first->signature, first->label, first->site})
    writer.put_text(text);
  if (head.has_elements == 0) return true;

  std::ranges::sort(terms, {}, &OfferedTerm::participant);
  WireReader signature(first->signature);
  const auto call = signature.take<SignatureHead>();
  if (sums_pairwise(call.kind, call.algorithm, tuning)) {
    SubtreeAdder(combined, signature.take_type(), call.reduce, span.owners.size())
        .add(terms, 0, span.owners.size());
  } else {
    for (const OfferedTerm& term : terms) write_term(writer, term);
  }
  return true;
}

void Participants::read(const Span& span, const Votes& offers, std::span<Member* const> local,
                        const CollectiveTuning& tuning) {
  members_.clear();
  listings_.clear();
  first_listings_.clear();
  terms_.clear();
  has_elements_ = true;
  for (const VoteRange& offer : offers) {
    WireReader reader(offer.payload);
    const auto head = reader.take<OfferHead>();
    has_elements_ = has_elements_ && head.has_elements != 0;
    listings_.push_back(first_listings_.emplace_back(take_listing(reader)));
    if (listings_.back().participant == 0) name_ = head.name;
    for (std::uint32_t index = 1; index < head.listings; ++index)
      listings_.push_back(take_listing(reader));
    take_terms(reader, terms_);
  }
  if (!std::ranges::is_sorted(listings_, {}, &Listing::participant))
    std::ranges::sort(listings_, {}, &Listing::participant);
  if (!std::ranges::is_sorted(terms_, {}, &OfferedTerm::participant))
    std::ranges::sort(terms_, {}, &OfferedTerm::participant);
  const auto call = WireReader(listings_[0].signature).take<SignatureHead>();
  has_common_result_ = has_elements_ && gives_all_one_term(call.kind, call.algorithm, tuning);
  has_common_result_ ? gather_listed(span, offers, local) : gather_all(span, offers, local);
}

// A member here that is listed for other processes too also gets a proxy, so it is never alone.
void Participants::gather_listed(const Span& span, const Votes& offers,
                                 std::span<Member* const> local) {
  auto own = span.local_participants.begin();
  for (const Listing& listing : listings_) {
    for (; own != span.local_participants.end() && *own <= listing.participant; ++own)
      members_.push_back(local[*own]);
    if (local[listing.participant] == nullptr || offers.end() - offers.begin() == 1)
      members_.push_back(&add_proxy(span, listing, nullptr));
  }
  for (; own != span.local_participants.end(); ++own) members_.push_back(local[*own]);
}

// Terms that are sums come only with a mismatch, or when other offers have no elements.
void Participants::gather_all(const Span& span, const Votes& offers,
                              std::span<Member* const> local) {
  auto listed = listings_.begin();
  auto term = terms_.begin();
  for (std::size_t participant = 0; participant < span.owners.size(); ++participant) {
    const bool is_listed = listed != listings_.end() && listed->participant == participant;
    Listing listing = is_listed ? *listed++
                                : first_listings_[static_cast<std::size_t>(
                                      offers.find(span.owners[participant]) - offers.begin())];
    listing.participant = participant;
    const bool has_term = term != terms_.end() && term->participant == participant;
    const std::byte* const elements = has_term ? term++->data.data() : nullptr;
    members_.push_back(local[participant] != nullptr ? local[participant]
                                                     : &add_proxy(span, listing, elements));
  }
}

Member& Participants::add_proxy(const Span& span, const Listing& listing,
                                const std::byte* elements) {
  if (used_proxies_ == proxies_.size()) proxies_.emplace_back();
  Proxy& proxy = proxies_[used_proxies_++];
  Member& member = proxy.member;
  WireReader reader(listing.signature);
  const auto head = reader.take<SignatureHead>();
  proxy.call.kind = head.kind;
  proxy.call.reduce = head.reduce;
  proxy.call.algorithm = head.algorithm;
  proxy.call.wrap = head.wrap;
  proxy.call.root = head.root;
  proxy.call.offset = head.offset;
  member.whole_call = head.whole_call;
  member.is_proxy = true;
  member.is_keyed_proxy = head.has_key;
  member.meeting = &span.meeting;
  member.participant = listing.participant;
  member.call = &proxy.call;
  member.label = listing.label;
  member.site = listing.site;
  proxy.type = reader.take_type();
  member.description = reader.take_text();
  const bool receives = head.kind == CollectiveKind::receive;
  member.expected = receives ? &proxy.type : nullptr;
  auto* const data = const_cast<std::byte*>(elements);
  if (!receives) member.input = proxy.input.typed(proxy.type, data);
  if (head.has_destination) member.destination = proxy.destination.typed(reader.take_type());
  if (head.has_lengths) member.lengths = reader.take_tensor();
  proxy.pieces.resize(head.has_pieces ? reader.take<std::size_t>() : 0);
  std::int64_t end = 0;
  for (Member::Piece& piece : proxy.pieces) {
    piece.count = reader.take<std::int64_t>();
    piece.data = data != nullptr ? data + static_cast<std::size_t>(end) * size_of(proxy.type.dtype)
                                 : nullptr;
    piece.end = end += piece.count;
  }
  member.pieces = proxy.pieces;
  return member;
}

void Participants::clear() noexcept {
  for (; used_proxies_ > 0; --used_proxies_) {
    Member& member = proxies_[used_proxies_ - 1].member;
    for (Tensor* tensor : {&member.input, &member.destination, &member.lengths, &member.output,
                           &member.wide_partial})
      tensor->reset();
  }
}

}  // namespace rondo
