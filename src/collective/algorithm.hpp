// An algorithm is a pure function from a rank to its steps. It knows no dtype, memory, thread or
// transport. A step's index is its *round*, and a step waits only for steps of earlier rounds. So
// the ranks may run freely, each waiting for its peer, or all may take the rounds in lockstep.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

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
  /// Empty unless the ranks are in several processes: a *leader* of each host, or on one host of
  /// each process, and for each rank the place of its leader in that list.
  std::span<const std::size_t> leaders;
  std::span<const std::size_t> processes;
};

/// The three arrays that each rank has. `partial` holds unfinished reductions, in a dtype wide
/// enough that only the finished one is rounded.
enum class Area : std::uint8_t { input, partial, output };

struct Step {
  enum class Action : std::uint8_t {
    /// The peer's `source` goes to this rank's `target`. Neither is `partial`.
    copy,
    /// The peer's `source`, combined with this rank's input, goes to this rank's `target`.
    fold,
    /// Every rank's input, combined in the algorithm's order, goes to every rank's output.
    fold_all,
    /// The same, but only to this rank's.
    fold_all_here,
    /// This rank's `target` is set to zero.
    zero,
  };

  Action action = Action::copy;
  std::size_t peer = 0;
  /// How many of its own steps the peer must have ended first. At most this step's index.
  std::int64_t after = 0;
  Area source = Area::input;
  Area target = Area::output;
  /// The first element read, and the first written.
  std::int64_t from = 0;
  std::int64_t to = 0;
  /// A step of no elements does nothing, and waits for nothing.
  std::int64_t count = 0;

  [[nodiscard]] bool reads_all() const noexcept {
    return action == Action::fold_all || action == Action::fold_all_here;
  }
};

/// How the inputs of all ranks are combined.
enum class Order : std::uint8_t {
  /// One after another, by rank.
  serial,
  /// In a tree, each of whose nodes splits its ranks at the largest power of two below their count.
  pairwise,
};

struct Algorithm {
  std::int64_t (*step_count)(const Layout& layout, std::size_t rank);
  Step (*step)(const Layout& layout, std::size_t rank, std::int64_t index);
  bool uses_partials = false;
  /// Whether each step only copies from an input, or zeroes, to a place of its own. A transport may
  /// then take all rounds at once.
  bool only_copies_inputs = false;
  Order order = Order::serial;
};

// For N ranks and B bytes, on the busiest rank:
//
//   algorithm               steps                bytes read from peers
//   ring_all_reduce         2(N-1)               2B(N-1)/N, all from one neighbour
//   direct_all_reduce       1                    B(N-1)/N, and it writes as many to them
//   pairwise_all_reduce     1                    the same
//   tree_broadcast          B/segment + log2 N   B, all from its parent
//   direct_reduce_scatter   1                    B(N-1)/N
//   direct_all_gather       N, with no waits     B(N-1)
//   direct_all_to_all       N, with no waits     B(N-1)/N
//   direct_shift            1                    B
extern const Algorithm ring_all_reduce;
extern const Algorithm direct_all_reduce;
extern const Algorithm pairwise_all_reduce;
extern const Algorithm tree_broadcast;
extern const Algorithm direct_reduce_scatter;
extern const Algorithm direct_all_gather;
extern const Algorithm direct_all_to_all;
extern const Algorithm direct_shift;

}  // namespace rondo
