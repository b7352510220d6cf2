// How an instance is to be carried out: its algorithm, what that needs to know, and where the
// results go. This is the one place that turns a kind of collective into those.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "cluster/vote_tree.hpp"
#include "collective/algorithm.hpp"
#include "collective/member.hpp"
#include "collective/overlap.hpp"
#include "collective/standing/fingerprint.hpp"

namespace rondo {

/// How `auto` goes between processes; see remote/halving.hpp.
struct HalvingTuning {
  /// The most processes that exchange with each other in one round, a power of two. A round's
  /// latency is that of about five messages, so rounds of 4 or 8 take less time than pairs do.
  std::size_t radix = 8;
  /// Tests set it, to overrule the model of the cost.
  std::optional<bool> is_chosen{};
};

/// docs/performance.md has the measurements behind these. Tests shrink them, so that small tensors
/// take the long paths.
struct CollectiveTuning {
  /// What a ring or a tree works on at a time, in all its ranks: half of a second-level cache.
  std::size_t segment_bytes = std::size_t{256} << 10;
  /// Two threads first reduce a tensor sooner than one at twice this size.
  std::size_t least_slice_bytes = std::size_t{16} << 10;
  /// A step costs far more to start on a GPU, so both are this many times larger there.
  std::size_t gpu_scale = 32;
  /// Between processes: the most that goes with an offer, and the most that one step of a
  /// pipeline moves. Past the first, a second vote costs less than sending each process the whole.
  std::size_t offered_bytes = std::size_t{16} << 10;
  std::size_t network_segment_bytes = std::size_t{512} << 10;
  VoteFanout vote_fanout{};
  /// How often a member of a standing channel looks for the others before it goes to the
  /// rendezvous. That takes a few microseconds. With 0, no channel stands.
  std::size_t standing_polls = 128;
  std::uint64_t (*fingerprint)(const Signature&) noexcept = fingerprint_of;
  /// The all-reduce that `auto` stands for.
  const Algorithm* automatic = &pairwise_all_reduce;
  HalvingTuning halving{};
};

class Arrangement {
 public:
  /// Checks what the members, who agree, have each brought, and gives them their outputs. It writes
  /// no element, so the inputs are intact if it throws. `span` is null within one process.
  /// `is_offered` says that the other processes have sent all their members' elements.
  void arrange(std::span<Member* const> members, const CollectiveTuning& tuning,
               const Span* span = nullptr, bool is_offered = false);

  /// Null if the outputs are complete as they are.
  [[nodiscard]] const Algorithm* algorithm() const noexcept { return algorithm_; }
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const HalvingTuning& halving() const noexcept { return halving_; }

 private:
  const Algorithm* choose(std::span<Member* const> members, const CollectiveTuning& tuning);
  void arrange_all_gather(std::span<Member* const> members);
  void arrange_all_to_all(std::span<Member* const> members);
  /// Fills `parts_` but for their places, and `received_rows_`.
  void cut_inputs(std::span<Member* const> members);

  const Algorithm* algorithm_ = nullptr;
  Layout layout_;
  HalvingTuning halving_;
  std::vector<Layout::Parts> parts_;
  std::vector<std::int64_t> received_rows_;
  std::vector<std::int64_t> cuts_;
  std::vector<std::int64_t> places_;
  OverlapCheck overlaps_;
};

}  // namespace rondo
