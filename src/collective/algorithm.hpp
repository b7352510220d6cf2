// An algorithm is a pure function from a rank to its steps. It knows no dtype, memory, thread or
// transport. A step's index is its *round*, and a step waits only for steps of earlier rounds. So
// the ranks may run freely, each waiting for its peer, or all may take the rounds in lockstep.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/split.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

/// The part of an instance's signature that its steps depend on. Lengths are in elements.
struct Layout {
  /// One rank's side of an all-to-all, in rows.
  struct Parts {
    std::int64_t rows = 0;
    /// The N+1 bounds of the parts of its input. Null if that is cut evenly.
    const std::int64_t* cuts = nullptr;
    /// The N+1 bounds of the parts of its output. Null for a rank of another process.
    const std::int64_t* places = nullptr;

    /// The rows of its input that go to that rank.
    [[nodiscard]] Part part_for(std::size_t rank, std::size_t ranks) const noexcept {
      return cuts != nullptr ? Part{cuts[rank], cuts[rank + 1] - cuts[rank]}
                             : part_of(rows, ranks, rank);
    }
  };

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
  /// For an all-gather: the N+1 bounds of the parts of every output, in rows.
  std::span<const std::int64_t> places;
  /// For an all-to-all, by rank.
  std::span<const Parts> parts;
  /// Empty unless the ranks are in several processes: a *leader* of each host, or on one host of
  /// each process; for each rank the place of its leader in that list; and by place, those ranks.
  std::span<const std::size_t> leaders;
  std::span<const std::size_t> processes;
  std::span<const std::vector<std::size_t>> followers;

  /// How many ranks it is worth sharing the elements among.
  [[nodiscard]] std::size_t slices() const noexcept {
    return std::clamp<std::size_t>(static_cast<std::size_t>(count / least_slice), 1, ranks);
  }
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
    /// Every rank's input, combined in the algorithm's order, goes to every rank's output. That
    /// order starts at the peer, which is rank 0 unless `Algorithm::at_once` says otherwise.
    fold_all,
    /// As `fold_all`, but the result goes only to this rank's output.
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
  /// Visits each rank whose step of that round, if it has one, reads from `rank`. A process then
  /// plans from its own ranks' steps and their readers' alone. Null stands for every rank.
  void (*readers)(const Layout& layout, std::size_t rank, std::int64_t round,
                  FunctionRef<void(std::size_t)> visit) = nullptr;
  /// Whether elements keep their places, and each step that waits takes just those that its peer
  /// wrote in the round before. One thread can then follow them from rank to rank by `readers`.
  bool hands_on = false;
  /// What gives the same bits in one round, for a process that was sent all the inputs. Its steps
  /// are for the host's memory only. Null if the algorithm's own steps serve.
  const Algorithm* at_once = nullptr;
};

// For N ranks and B bytes, on the busiest rank:
//
//   algorithm               steps                bytes read from peers
//   ring_all_reduce         2(N-1) a lap         2B(N-1)/N, all from one neighbour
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
