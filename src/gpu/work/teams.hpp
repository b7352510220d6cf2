// How the lines of a tensor are shared out among threads, and how those join what they find.
//
// A line is a row if its elements adjoin, and otherwise a column. A pack holds neighbours in one
// row, or one element from each of several columns. A team is the threads of a block that read the
// same row, or the same few columns: `across` of them side by side, and `along` of them down the
// line. All this follows from the shape and the dtype, so every run joins in the same order.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "gpu/work/block.hpp"
#include "gpu/work/fetched.hpp"
#include "gpu/work/work.hpp"

namespace rondo::work {

/// The packs that a thread loads before it uses any. A card needs about 64 bytes in flight for each
/// thread to keep its memory busy.
inline constexpr int batch_packs = 4;

/// The exponent of the least power of two that covers `count`, or that of `most`.
constexpr int bits_to_cover(std::int64_t count, int most) {
  return static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::min<std::int64_t>(count, most)) - 1));
}

struct Teams {
  /// The lines may not be empty. Each is shared among `chunk_count` teams.
  constexpr Teams(const Lines& of, int lanes, std::int64_t chunk_count = 1)
      : lines(of), chunks(chunk_count) {
    constexpr std::int64_t long_row = 64;
    follows_tensor = are_rows() && lines.extent >= long_row && lines.extent % lanes != 0;
    const std::int64_t packs =
        are_rows() ? pack_count(lines.extent + (follows_tensor ? lanes - 1 : 0), lanes)
                   : lines.extent;
    // Eight packs side by side fill a line of the cache.
    across_bits = bits_to_cover(pack_count(lines.inner, lanes), lanes == 1 ? warp_threads : 8);
    // Columns are joined lane by lane, which takes more packs to repay.
    const int packs_each = are_rows() ? batch_packs : 4 * batch_packs;
    along_bits = bits_to_cover(pack_count(packs, packs_each), most_block_threads >> across_bits);
    groups = pack_count(lines.inner, lanes << across_bits);
    turns = pack_count(packs, 1 << along_bits);
    const std::int64_t pack_extent = are_rows() ? lanes : 1;
    index_step = pack_extent << along_bits;
    place_step = index_step * lines.inner;
    whole_starts = std::max<std::int64_t>(0, lines.extent - pack_extent + 1);
  }

  [[nodiscard]] constexpr bool are_rows() const { return lines.inner == 1; }
  [[nodiscard]] constexpr int team_threads() const { return 1 << (across_bits + along_bits); }
  [[nodiscard]] constexpr std::int64_t threads() const {
    return lines.outer * chunks * groups * team_threads();
  }

  /// More than one where the lines are long, and too few to fill a card.
  [[nodiscard]] constexpr std::int64_t best_chunks() const {
    constexpr int threads_that_fill_a_card = 1 << 19;
    constexpr int least_turns = 4 * batch_packs;
    if (turns <= std::int64_t{2} * least_turns) return 1;
    return std::min(turns / least_turns, (threads_that_fill_a_card - 1) / threads() + 1);
  }

  /// The grid's shared memory is what `Member::joined` needs for a value of that size, in whole
  /// vectors.
  [[nodiscard]] constexpr Grid grid(std::size_t value_bytes) const {
    const auto warps = static_cast<int>(std::min<std::int64_t>(pack_count(threads(), warp_threads),
                                                               most_block_threads / warp_threads));
    const std::size_t values = team_threads() > warp_threads ? warps << across_bits : 0;
    return {pack_count(threads(), warps * warp_threads), warps * warp_threads,
            (values * value_bytes + vector_bytes - 1) / vector_bytes * vector_bytes};
  }

  Lines lines;
  std::int64_t chunks;
  /// Whether a row's packs start where the whole tensor's would, and so are aligned if it is.
  bool follows_tensor = false;
  int across_bits = 0;
  int along_bits = 0;
  /// Teams side by side.
  std::int64_t groups = 1;
  /// The most packs that a thread would have if its line were one chunk.
  std::int64_t turns = 0;
  /// From a thread's pack to its next: along the line, and in the tensor.
  std::int64_t index_step = 0;
  std::int64_t place_step = 0;
  /// A pack lies wholly in its line if it starts at one of this many first indices.
  std::uint64_t whole_starts = 0;
};

/// Where a pack lies: in the tensor, and along its line. Past the line's end its length is 0.
struct Piece {
  std::int64_t place;
  std::int64_t index;
  int length;
};

/// One thread's part in its team. It has a pack at each turn, and a chunk has every n-th batch of
/// turns. A thread that has no line has no packs, but still takes part in `joined`.
template <int Lanes>
class Member {
 public:
  RONDO_ANYWHERE Member(const Teams& teams, const BlockThread& thread)
      : teams_(teams), thread_(thread) {
    const Lines& lines = teams.lines;
    const std::int64_t team =
        (thread.block * thread.count + thread.index) >> (teams.across_bits + teams.along_bits);
    across_ = thread.index & ((1 << teams.across_bits) - 1);
    along_ = (thread.index & (teams.team_threads() - 1)) >> teams.across_bits;
    const std::int64_t strip = teams.groups == 1 ? team : team / teams.groups;
    const std::int64_t outer = teams.chunks == 1 ? strip : strip / teams.chunks;
    const std::int64_t column =
        (((team - strip * teams.groups) << teams.across_bits) + across_) * Lanes;
    first_turn_ = (strip - outer * teams.chunks) * batch_packs;
    result_ = strip * lines.inner + column;
    const std::int64_t start = outer * lines.extent * lines.inner + column;
    const int shift = teams.follows_tensor ? static_cast<int>(start & (Lanes - 1)) : 0;
    first_index_ = teams.are_rows() ? along_ * Lanes - shift : along_;
    first_place_ = start + first_index_ * lines.inner;
    const bool has_line = outer < lines.outer && column < lines.inner;
    line_count_ = has_line ? pack_length(column, lines.inner, Lanes) : 0;
  }

  /// The lines that this thread reads.
  [[nodiscard]] RONDO_ANYWHERE int line_count() const { return line_count_; }
  /// The place of the first of them in [outer, chunks, inner].
  [[nodiscard]] RONDO_ANYWHERE std::int64_t result() const { return result_; }
  /// Whether this member is the one that writes what there is only one of for a line.
  [[nodiscard]] RONDO_ANYWHERE bool leads() const { return along_ == 0 && line_count_ > 0; }

  /// Calls `step(turn)` with the first turn of each of its batches, in order.
  template <class Step>
  RONDO_ANYWHERE void for_batches(const Step& step) const {
    const std::int64_t end = line_count_ > 0 ? teams_.turns : 0;
    RONDO_KEEP_LOOP
    for (std::int64_t turn = first_turn_; turn < end; turn += teams_.chunks * batch_packs)
      step(turn);
  }

  [[nodiscard]] RONDO_ANYWHERE Piece piece(std::int64_t turn) const {
    const std::int64_t place = first_place_ + turn * teams_.place_step;
    const std::int64_t index = first_index_ + turn * teams_.index_step;
    if (static_cast<std::uint64_t>(index) < teams_.whole_starts)
      return {place, index, teams_.are_rows() ? Lanes : line_count_};
    // The first lanes belong to the row before.
    if (index < 0) return {place - index, 0, Lanes + static_cast<int>(index)};
    const std::int64_t left = teams_.lines.extent - index;
    return {place, index, left > 0 ? static_cast<int>(left) : 0};
  }

  /// Joins the values of the threads along this one's lines. Every thread of the block must call
  /// it, once. Those that `want` the result all get the same bits.
  template <class Value, class Join>
  [[nodiscard]] RONDO_ANYWHERE Value joined(Value value, const Join& join, bool wants) const {
    const int team_threads = teams_.team_threads();
    const int across = 1 << teams_.across_bits;
    RONDO_KEEP_LOOP
    for (int mask = across; mask < team_threads && mask < warp_threads; mask *= 2) {
      const Value other = thread_.shuffle_xor(value, mask);
      const bool is_second = (thread_.index & mask) != 0;
      value =
          join(is_second ? Value(other) : Value(value), is_second ? Value(value) : Value(other));
    }
    if (team_threads <= warp_threads) return value;

    Value* const of_warps = as<Value>(thread_.shared) + across_;
    const auto slot = [&](int thread) { return thread / warp_threads * across; };
    if (thread_.index % warp_threads < across) of_warps[slot(thread_.index)] = value;
    thread_.barrier();
    if (!wants) return value;
    const int first = thread_.index & ~(team_threads - 1);
    value = of_warps[slot(first)];
    RONDO_KEEP_LOOP
    for (int next = warp_threads; next < team_threads; next += warp_threads)
      value = join(value, of_warps[slot(first + next)]);
    return value;
  }

 private:
  const Teams& teams_;
  BlockThread thread_;
  int across_;
  int along_;
  int line_count_;
  /// Of the member's pack at turn 0.
  int first_index_;
  std::int64_t first_place_;
  std::int64_t first_turn_;
  std::int64_t result_;
};

/// A thread's packs of one batch.
template <class T, int Lanes>
struct Batch {
  /// Calls `step(values, piece)` for each pack that has an element.
  template <class Step>
  RONDO_ANYWHERE void for_each(const Step& step) const {
    RONDO_UNROLL
    for (int pack = 0; pack < batch_packs; ++pack) {
      if (pieces[pack].length > 0) step(packs[pack].values(), pieces[pack]);
    }
  }

  RONDO_ANYWHERE static Batch load(const Member<Lanes>& member, std::int64_t turn, const T* data,
                                   const T& padding) {
    Batch batch;
    RONDO_UNROLL
    for (int pack = 0; pack < batch_packs; ++pack) {
      const Piece piece = batch.pieces[pack] = member.piece(turn + pack);
      batch.packs[pack] = Fetched<T, Lanes>::from(data, piece.place, piece.length, padding);
    }
    return batch;
  }

  std::array<Fetched<T, Lanes>, batch_packs> packs;
  std::array<Piece, batch_packs> pieces;
};

}  // namespace rondo::work
