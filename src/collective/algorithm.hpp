// An algorithm is a pure function from a rank to its steps. It knows no dtype, memory or thread:
// peer access carries a step out, and an instance keeps the steps in order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace rondo {

/// The part of an instance's signature that its steps depend on. Lengths are in elements.
struct Layout {
  std::size_t ranks = 1;
  /// Of rank 0's input.
  std::int64_t count = 0;
  std::size_t root = 0;
  std::int64_t offset = 0;
  bool wrap = true;
  /// The elements at one place along axis 0.
  std::int64_t row = 1;
  /// The most that one step of a pipeline moves.
  std::int64_t segment = 1;
  /// The least that is worth waking another rank for.
  std::int64_t least_slice = 1;
  /// In rows, where ranks differ: the N+1 bounds of the parts of each input, and of each output.
  /// An all-gather has no cuts, and one set of places for all.
  std::span<const std::int64_t> cuts;
  std::span<const std::int64_t> places;
};

/// The three arrays that each rank has. `partial` holds unfinished reductions, in a dtype wide
/// enough that only the finished one is rounded.
enum class Area : std::uint8_t { input, partial, output };

struct Step {
  enum class Action : std::uint8_t {
    /// The peer's `source` goes to this rank's `target`.
    copy,
    /// The peer's `source`, combined with this rank's input, goes to this rank's `target`.
    fold,
    /// Every rank's input, combined in rank order, goes to every rank's output.
    fold_all,
    /// The same, but only to this rank's.
    fold_all_here,
    /// This rank's `target` is set to zero.
    zero,
  };

  Action action = Action::copy;
  std::size_t peer = 0;
  /// How many of its own steps the peer must have ended first.
  std::int64_t after = 0;
  Area source = Area::input;
  Area target = Area::output;
  /// The first element read, and the first written.
  std::int64_t from = 0;
  std::int64_t to = 0;
  /// A step of no elements does nothing, and waits for nothing.
  std::int64_t count = 0;
};

struct Algorithm {
  std::string_view name;
  std::int64_t (*step_count)(const Layout& layout, std::size_t rank);
  Step (*step)(const Layout& layout, std::size_t rank, std::int64_t index);
  bool uses_partials = false;
};

// For N ranks and B bytes, on the busiest rank:
//
//   algorithm               steps                bytes read from peers
//   ring_all_reduce         2(N-1)               2B(N-1)/N, all from one neighbour
//   direct_all_reduce       1                    B(N-1)/N, and it writes as many to them
//   tree_broadcast          B/segment + log2 N   B, all from its parent
//   direct_reduce_scatter   1                    B(N-1)/N
//   direct_all_gather       N, with no waits     B(N-1)
//   direct_all_to_all       N, with no waits     B(N-1)/N
//   direct_shift            1                    B
extern const Algorithm ring_all_reduce;
extern const Algorithm direct_all_reduce;
extern const Algorithm tree_broadcast;
extern const Algorithm direct_reduce_scatter;
extern const Algorithm direct_all_gather;
extern const Algorithm direct_all_to_all;
extern const Algorithm direct_shift;

}  // namespace rondo
