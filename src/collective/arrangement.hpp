// How an instance is to be carried out: its algorithm, what that needs to know, and where the
// results go. This is the one place that turns a kind of collective into those.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cluster/vote_tree.hpp"
#include "collective/algorithm.hpp"
#include "collective/member.hpp"
#include "collective/overlap.hpp"
#include "collective/standing/fingerprint.hpp"

namespace rondo {

/// Tests shrink these, so that small tensors take the long paths.
struct CollectiveTuning {
  std::size_t segment_bytes = std::size_t{256} << 10;
  std::size_t least_slice_bytes = std::size_t{16} << 10;
  /// A step costs far more to start on a GPU, so both are this many times larger there.
  std::size_t gpu_scale = 32;
  /// Between processes: the most that goes with an offer, and the most that one step of a
  /// pipeline moves.
  std::size_t offered_bytes = std::size_t{16} << 10;
  std::size_t network_segment_bytes = std::size_t{512} << 10;
  VoteFanout vote_fanout{};
  /// How often a member of a standing channel looks for the others before it goes to the
  /// rendezvous. That takes a few microseconds. With 0, no channel stands.
  std::size_t standing_polls = 128;
  std::uint64_t (*fingerprint)(const Signature&) noexcept = fingerprint_of;
  /// The all-reduce that `auto` stands for.
  const Algorithm* automatic = &pairwise_all_reduce;
};

class Arrangement {
 public:
  /// Checks what the members, who agree, have each brought, and gives them their outputs. It writes
  /// no element, so the inputs are intact if it throws. `span` is null within one process.
  void arrange(std::span<Member* const> members, const CollectiveTuning& tuning,
               const Span* span = nullptr);

  /// Null if the outputs are complete as they are.
  [[nodiscard]] const Algorithm* algorithm() const noexcept { return algorithm_; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }

 private:
  const Algorithm* choose(std::span<Member* const> members, const CollectiveTuning& tuning);
  void arrange_all_gather(std::span<Member* const> members);
  void arrange_all_to_all(std::span<Member* const> members);

  const Algorithm* algorithm_ = nullptr;
  Layout layout_;
  std::vector<std::int64_t> cuts_;
  std::vector<std::int64_t> places_;
  OverlapCheck overlaps_;
};

}  // namespace rondo
