// Stand-ins in the host's memory for what members have on a card, or in pieces. A group that mixes
// CPUs and GPUs, or whose cards cannot reach each other, performs its steps on those.
#pragma once

#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "collective/member.hpp"
#include "core/split.hpp"
#include "gpu/tally.hpp"

namespace rondo {

/// One thread at a time may use it. It must last until each tally that it was given has settled.
class Staging {
 public:
  /// Elements from 0 on, more than any tensor has.
  static constexpr Part everything{0, std::numeric_limits<std::int64_t>::max()};

  /// The members, in rank order, have agreed and have their outputs. If `joins_pieces`, none has
  /// pieces while it has stand-ins. Throws if there is no memory.
  Staging(std::span<Member* const> members, bool joins_pieces);

  /// How many elements are worth a copy of their own, while other work goes on.
  [[nodiscard]] std::int64_t window() const noexcept { return window_; }

  /// Gives the members their stand-ins. Copies will wait for the kernels that are queued by now.
  void begin(Tally& tally) noexcept;
  /// Gives the members their own tensors back.
  void end() noexcept { trade_places(); }

  /// Starts to copy those elements of each input that has them to its stand-in.
  void fetch_inputs(Part elements, const std::shared_ptr<Tally>& tally) noexcept;
  /// Says that `elements` of that rank's output are final.
  void note_result(std::size_t rank, Part elements) noexcept;
  /// Starts to copy back each run of final elements that is at least that long.
  void deliver_results(std::int64_t least, const std::shared_ptr<Tally>& tally) noexcept;

 private:
  /// What a member has for the steps, while it has its own, and the other way round.
  struct Other {
    Member* member = nullptr;
    bool stages_input = false;
    bool stages_output = false;
    Tensor input;
    Tensor output;
    std::span<const Member::Piece> pieces;
    std::vector<Member::Piece> host_pieces;
    /// The final elements that are still to be copied back.
    std::vector<Part> results;
  };

  /// An input goes to its stand-in, and an output comes from it.
  static void copy(const Other& other, Area area, Part elements,
                   const std::shared_ptr<Tally>& tally) noexcept;
  void trade_places() noexcept;

  std::vector<Other> others_;
  std::int64_t window_ = everything.count;
};

}  // namespace rondo
