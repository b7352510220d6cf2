// `auto` among many processes: recursive halving and doubling, a few levels of the pairwise tree at
// a time. Where a direct all-reduce has each process send to every other, this has it send to a
// few in each of about log P rounds, and gives the same bits.
//
// A *unit* is a subtree of ranks that are in one process; all but the last have one size. In each
// *level*, a *group* of units that hold sums of neighbouring subtrees, over the same elements, cut
// those elements among themselves, and each adds up its *piece*. After the last level every unit
// has a piece of the result, and the levels are gone through backwards to gather those. The first
// levels stay within a host.
//
// The units are padded to a power of two. An added unit has no input, and its pieces are held by
// the process of the unit that is half of that number before it.
#pragma once

#include <optional>
#include <vector>

#include "collective/remote/route_builder.hpp"
#include "collective/remote/span.hpp"

namespace rondo {

/// The elements of a direct reduction that are under way at a time: a segment for each process, up
/// to a bound.
[[nodiscard]] inline std::int64_t direct_pass(const Span& span, const Layout& layout) {
  constexpr std::int64_t most_segments = 32;
  return layout.segment * std::min(std::ssize(span.processes), most_segments);
}

class Halving {
 public:
  /// Nothing if a direct all-reduce would take less time, or if a process's ranks are not
  /// consecutive. The span and the layout must outlast the result.
  static std::optional<Halving> choose(const Span& span, const Layout& layout,
                                       std::size_t element_bytes, const HalvingTuning& tuning);

  /// Adds this process's stages.
  void add_stages(RouteBuilder& route) const;

 private:
  /// A group's units are `stride` apart, and there are `radix` of them.
  struct Level {
    std::size_t stride = 1;
    std::size_t radix = 1;
  };
  /// Consecutive units.
  struct Units {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  Halving(const Span& span, const Layout& layout, std::size_t radix);
  void add_levels(std::size_t subtrees, std::size_t radix);
  [[nodiscard]] bool is_faster(std::size_t element_bytes) const;

  [[nodiscard]] std::size_t real_unit(std::size_t unit) const {
    return unit < units_ ? unit : unit - padded_units_ / 2;
  }
  [[nodiscard]] std::uint32_t process_of(std::size_t unit) const {
    return span_.owners[real_unit(unit) * unit_ranks_];
  }
  [[nodiscard]] Units units_beside(std::size_t unit) const;
  /// The ranks whose sum the unit holds before that level. There may be none.
  [[nodiscard]] Subtree subtree_of(std::size_t unit, const Level& level) const;
  /// What the unit holds of a pass's elements after that many levels.
  [[nodiscard]] Part piece_of(std::size_t unit, std::size_t levels, Part pass) const;
  /// The first units of the groups in which this process has a part, in order.
  [[nodiscard]] std::vector<std::size_t> own_groups(const Level& level) const;

  void reduce(RouteBuilder& route, Part pass) const;
  void gather(RouteBuilder& route, std::size_t depth, Part pass) const;

  const Span& span_;
  const Layout& layout_;
  std::uint32_t own_;
  std::size_t unit_ranks_;
  std::size_t units_;
  std::size_t padded_units_;
  /// The ranks of the largest subtrees that each lie within a host.
  std::size_t host_ranks_;
  /// The most that a process has.
  std::size_t most_units_ = 1;
  std::vector<Level> levels_;
  /// The most elements that go through the levels at a time, which bounds the scratch memory.
  std::int64_t pass_ = 1;
};

}  // namespace rondo
