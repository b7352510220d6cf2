#include "collective/staging.hpp"

#include <algorithm>
#include <utility>

#include "gpu/copy.hpp"
#include "gpu/gpus.hpp"

namespace rondo {
namespace {

// A window is smaller than a pinned block, so that a tensor of a few blocks fills the pipeline.
constexpr std::size_t windows_a_block = 4;

std::size_t offset_of(std::int64_t element, const Tensor& whole) {
  return static_cast<std::size_t>(element) * size_of(whole.dtype());
}

std::int64_t window_for(const Gpu& gpu, DType dtype) {
  const std::size_t bytes = gpu.all().tuning().staging_bytes / windows_a_block;
  return static_cast<std::int64_t>(std::max<std::size_t>(bytes / size_of(dtype), 1));
}

void join_neighbours(std::vector<Part>& parts) {
  std::ranges::sort(parts, {}, &Part::begin);
  std::size_t kept = 0;
  for (const Part part : parts) {
    if (kept > 0 && parts[kept - 1].begin + parts[kept - 1].count == part.begin) {
      parts[kept - 1].count += part.count;
    } else {
      parts[kept++] = part;
    }
  }
  parts.resize(kept);
}

}  // namespace

Staging::Staging(std::span<Member* const> members, bool joins_pieces) {
  others_.reserve(members.size());
  for (Member* member : members) {
    if (member->gpu != nullptr) window_ = window_for(*member->gpu, member->input.dtype());
    const bool joins = joins_pieces && !member->pieces.empty();
    Other& other = others_.emplace_back(
        Other{member, joins || member->input.card(), joins || member->output.card()});
    const bool is_in_place = member->input.data() == member->output.data() &&
                             member->input.type() == member->output.type();
    other.input =
        other.stages_input ? member->allocate_on_host(member->input.type()) : member->input;
    other.output = !other.stages_output ? member->output
                   : is_in_place        ? other.input
                                        : member->allocate_on_host(member->output.type());
    if (!other.stages_input) other.pieces = member->pieces;
    if (!other.stages_input || joins_pieces) continue;
    for (Member::Piece piece : member->pieces) {
      piece.data = other.input.mutable_data() + offset_of(piece.end - piece.count, other.input);
      other.host_pieces.push_back(piece);
    }
    other.pieces = other.host_pieces;
  }
}

void Staging::begin(Tally& tally) noexcept try {
  trade_places();
  for (const Other& other : others_) {
    if (other.input.card() || other.output.card()) order_copies_after_kernels(*other.member->gpu);
  }
} catch (...) {
  tally.note(caught_status());
}

void Staging::fetch_inputs(Part elements, const std::shared_ptr<Tally>& tally) noexcept {
  for (const Other& other : others_) {
    if (other.stages_input && other.member->gives_elements())
      copy(other, Area::input, intersection(elements, {0, other.input.count()}), tally);
  }
}

void Staging::note_result(std::size_t rank, Part elements) noexcept {
  Other& other = *std::ranges::lower_bound(
      others_, rank, {}, [](const Other& each) { return each.member->participant; });
  // The root's output is its input, which others may be reading.
  if (other.stages_output && !other.member->is_root()) other.results.push_back(elements);
}

void Staging::deliver_results(std::int64_t least, const std::shared_ptr<Tally>& tally) noexcept {
  const auto is_due = [least](Part elements) { return elements.count >= least; };
  for (Other& other : others_) {
    join_neighbours(other.results);
    for (const Part elements : other.results) {
      if (is_due(elements)) copy(other, Area::output, elements, tally);
    }
    std::erase_if(other.results, is_due);
  }
}

void Staging::copy(const Other& other, Area area, Part elements,
                   const std::shared_ptr<Tally>& tally) noexcept {
  const bool is_back = area == Area::output;
  const Tensor& own = is_back ? other.output : other.input;
  const Tensor& stand_in = is_back ? other.member->output : other.member->input;
  // `data` is where the first element of `run` lies in the member's own memory.
  const auto copy_from_run = [&](const std::byte* data, Part run) {
    const Part common = intersection(elements, run);
    if (common.count == 0 || tally->has_failed()) return;
    const Region home(data + offset_of(common.begin - run.begin, own), Gpu::home_of(own));
    const Region host(stand_in.data() + offset_of(common.begin, own), nullptr);
    start_ordered_copy(is_back ? home : host, is_back ? host : home, offset_of(common.count, own),
                       tally);
  };
  if (other.pieces.empty()) return copy_from_run(own.data(), {0, own.count()});
  for (const Member::Piece& piece : other.pieces)
    copy_from_run(piece.data, {piece.end - piece.count, piece.count});
}

void Staging::trade_places() noexcept {
  for (Other& other : others_) {
    std::swap(other.member->input, other.input);
    std::swap(other.member->output, other.output);
    std::swap(other.member->pieces, other.pieces);
  }
}

}  // namespace rondo
