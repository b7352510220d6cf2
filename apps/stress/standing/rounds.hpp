// A scenario for standing channels, as plain data: small collectives that come again and again
// under a few keys, so that each fault meets a channel that is warm.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/collective.hpp"

namespace rondo::stress {

/// One member's call, less its memory.
struct WarmCall {
  CollectiveKind kind = CollectiveKind::all_reduce;
  Reduce reduce = Reduce::sum;
  AlgorithmChoice algorithm = AlgorithmChoice::automatic;
  std::size_t root = 0;
  TensorType type;
  std::string description;
};

enum class WarmFault : std::uint8_t {
  none,
  /// The culprit comes late, or starts its next call before this one. Neither is a mistake.
  late,
  reordered,
  /// The culprit makes the round's `odd_call`.
  mismatch,
  /// The culprit gives the memory of another member in its process.
  shared_memory,
  /// The culprit cancels before the next member has come, or while that one is coming.
  cancel,
  racing_cancel,
  // The culprit never comes. These end a scenario.
  abort,
  early_return,
  killed,
};

struct WarmRound {
  std::string key;
  WarmCall call;
  bool is_in_place = false;
  WarmFault fault = WarmFault::none;
  std::size_t culprit = 0;
  WarmCall odd_call;
};

struct WarmScenario {
  std::size_t ranks = 2;
  std::size_t processes = 1;
  bool is_on_fibers = false;
  /// For `CollectiveTuning::standing_polls`.
  std::size_t polls = 0;
  std::vector<WarmRound> rounds;
};

WarmScenario generate_warm_scenario(std::uint64_t seed);

std::string_view name_of(WarmFault fault) noexcept;

}  // namespace rondo::stress
