#include "collective/arrangement.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/fail.hpp"
#include "core/split.hpp"
#include "core/text.hpp"

namespace rondo {
namespace {

// The owner's memory need not have the result's shape, since a span has none.
void give_output(Member& member, const TensorType& type, bool may_have_room = false) {
  const Tensor& given = member.destination;
  const std::int64_t count = type.shape.count();
  if (given && (given.dtype() != type.dtype || given.count() < count ||
                (given.count() > count && !may_have_room))) {
    member.blame({Code::invalid_argument, fmt::format("its output is {}, but the result is {}",
                                                      to_string(given.type()), to_string(type))});
  }
  if (member.is_proxy) return void(member.proxy_output_count = count);
  member.output = given ? given.view(0, type.shape) : member.allocate(type);
}

void give_output(Member& member, std::int64_t rows, bool may_have_room = false) {
  TensorType type = member.input.type();
  type.shape[0] = rows;
  give_output(member, type, may_have_room);
}

void give_output_in_place(Member& member) {
  member.input.is_unique() ? void(member.output = member.input)
                           : give_output(member, member.input.type());
}

void check_pieces(const Member& first, const Member& member) {
  using Piece = Member::Piece;
  const auto [one, other] =
      std::ranges::mismatch(first.pieces, member.pieces, {}, &Piece::count, &Piece::count);
  if (one == first.pieces.end() && other == member.pieces.end()) return;
  const auto side = [](const Member& giver, auto piece) {
    return fmt::format("{} gives {}", to_string(giver.device()),
                       piece != giver.pieces.end()
                           ? counted(static_cast<std::size_t>(piece->count), "element")
                           : "nothing");
  };
  throw Error(member.cite(
      {Code::invalid_argument, fmt::format("as part {}, {}, {}", one - first.pieces.begin(),
                                           side(first, one), side(member, other))}));
}

void check_lengths(const Member& member) {
  const auto lengths = member.lengths.elements<std::int64_t>();
  const std::int64_t rows = member.input.shape()[0];
  std::int64_t left = rows;
  for (const std::int64_t length : lengths) left = length < 0 || length > left ? -1 : left - length;
  if (left != 0) {
    refuse("its lengths must be 0 or more and add up to its {} rows, but are [{}]", rows,
           fmt::join(lengths, ", "));
  }
}

void check_member(const Member& member, std::size_t ranks) try {
  check_inputs(member.call->kind, member.input.type(),
               member.lengths ? &member.lengths.type() : nullptr, ranks);
  if (member.lengths) check_lengths(member);
} catch (const Error& error) {
  member.blame(error.status());
}

std::int64_t row_length(const Shape& shape) {
  return shape.rank() == 0 ? 1 : Shape(std::span(shape.begin() + 1, shape.end())).count();
}

}  // namespace

void Arrangement::arrange(std::span<Member* const> members, const CollectiveTuning& tuning,
                          const Span* span, bool is_offered) {
  for (const Member* member : members) {
    check_member(*member, members.size());
    check_pieces(*members[0], *member);
  }
  const Tensor& input = members[0]->input;
  const CollectiveCall& call = *members[0]->call;
  const auto in_elements = [&](std::size_t bytes) {
    return static_cast<std::int64_t>(std::max<std::size_t>(bytes / size_of(input.dtype()), 1));
  };
  // Every process must come to the same steps, and none knows where the others' tensors are.
  const std::size_t scale = input.card() && span == nullptr ? tuning.gpu_scale : 1;
  layout_ = {.ranks = members.size(),
             .count = input.count(),
             .root = static_cast<std::size_t>(call.root),
             .offset = call.offset,
             .wrap = call.wrap,
             .row = row_length(input.shape()),
             .segment = in_elements(scale * tuning.segment_bytes),
             .least_slice = in_elements(scale * tuning.least_slice_bytes)};
  if (span != nullptr) {
    layout_.segment = in_elements(tuning.network_segment_bytes);
    layout_.leaders = span->leaders;
    layout_.processes = span->places;
    layout_.followers = span->followers;
    halving_ = tuning.halving;
  }
  algorithm_ = choose(members, tuning);
  if (is_offered && algorithm_ != nullptr && algorithm_->at_once != nullptr)
    algorithm_ = algorithm_->at_once;
  overlaps_.check(members, layout_.places, layout_.row);
}

const Algorithm* Arrangement::choose(std::span<Member* const> members,
                                     const CollectiveTuning& tuning) {
  const CollectiveCall& call = *members[0]->call;
  const bool is_alone = members.size() == 1;
  // A reduction of one input is a copy, which is a shift by nothing.
  const bool reduces =
      call.kind == CollectiveKind::all_reduce || call.kind == CollectiveKind::reduce_scatter;
  switch (reduces && is_alone && members[0]->destination ? CollectiveKind::shift : call.kind) {
    case CollectiveKind::all_reduce:
      if (is_alone) break;
      for (Member* member : members) give_output_in_place(*member);
      if (call.algorithm == AlgorithmChoice::automatic) return tuning.automatic;
      return call.algorithm == AlgorithmChoice::ring ? &ring_all_reduce : &direct_all_reduce;
    case CollectiveKind::broadcast:
      for (Member* member : members) {
        member->participant == layout_.root ? void(member->output = member->input)
                                            : give_output_in_place(*member);
      }
      return &tree_broadcast;
    case CollectiveKind::reduce_scatter:
      if (is_alone) break;
      for (Member* member : members)
        give_output(*member,
                    part_of(member->input.shape()[0], members.size(), member->participant).count);
      return &direct_reduce_scatter;
    case CollectiveKind::all_gather:
      arrange_all_gather(members);
      return &direct_all_gather;
    case CollectiveKind::all_to_all:
      arrange_all_to_all(members);
      return &direct_all_to_all;
    case CollectiveKind::shift:
      for (Member* member : members) give_output(*member, member->input.type());
      return &direct_shift;
    default:
      break;
  }
  for (Member* member : members) member->output = member->input;
  return nullptr;
}

void Arrangement::arrange_all_gather(std::span<Member* const> members) {
  places_.assign(1, 0);
  for (const Member* member : members) places_.push_back(places_.back() + member->input.shape()[0]);
  layout_.places = places_;
  for (Member* member : members) give_output(*member, places_.back());
}

// An input that is cut evenly takes a constant time, so that the ranks of other processes do not
// cost the square of their number.
void Arrangement::cut_inputs(std::span<Member* const> members) {
  const std::size_t ranks = members.size();
  const auto uneven = std::ranges::count_if(
      members, [](const Member* member) { return static_cast<bool>(member->lengths); });
  cuts_.resize(static_cast<std::size_t>(uneven) * (ranks + 1));
  parts_.clear();
  // At first, how many more rows each rank receives than the rank before it.
  received_rows_.assign(ranks + 1, 0);
  std::int64_t* cut = cuts_.data();
  for (const Member* member : members) {
    const std::int64_t rows = member->input.shape()[0];
    parts_.push_back({.rows = rows, .cuts = member->lengths ? cut : nullptr});
    if (!member->lengths) {
      received_rows_[0] += rows / std::ssize(members) + 1;
      --received_rows_[static_cast<std::size_t>(rows % std::ssize(members))];
      continue;
    }
    const auto lengths = member->lengths.elements<std::int64_t>();
    cut[0] = 0;
    for (std::size_t to = 0; to < ranks; ++to) {
      cut[to + 1] = cut[to] + lengths[to];
      received_rows_[to] += lengths[to];
      received_rows_[to + 1] -= lengths[to];
    }
    cut += ranks + 1;
  }
  std::partial_sum(received_rows_.begin(), received_rows_.end(), received_rows_.begin());
}

void Arrangement::arrange_all_to_all(std::span<Member* const> members) {
  const std::size_t ranks = members.size();
  cut_inputs(members);
  const auto here = std::ranges::count(members, false, &Member::is_proxy);
  places_.resize(static_cast<std::size_t>(here) * (ranks + 1));
  std::int64_t* place = places_.data();
  for (Member* member : members) {
    const std::size_t rank = member->participant;
    if (!member->is_proxy) {
      member->lengths = member->allocate_on_host({DType::i64, {std::ssize(members)}});
      const auto received = member->lengths.mutable_elements<std::int64_t>();
      place[0] = 0;
      for (std::size_t from = 0; from < ranks; ++from) {
        received[from] = parts_[from].part_for(rank, ranks).count;
        place[from + 1] = place[from] + received[from];
      }
      parts_[rank].places = place;
      place += ranks + 1;
    }
    give_output(*member, received_rows_[rank], parts_[rank].cuts != nullptr);
  }
  layout_.parts = parts_;
}

}  // namespace rondo
