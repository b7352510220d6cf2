// Which devices of a scenario are GPUs, and on what cards.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "card/simulated_driver.hpp"
#include "gpu/gpus.hpp"

namespace rondo::stress {

enum class Cards : std::uint8_t { none, simulated, real };

/// A scenario's devices keep their names, so that its results are the same wherever they run.
struct Rig {
  /// As in RuntimeOptions.
  std::vector<std::pair<Device, int>> cards;
  GpuSetting gpus;
  /// Null unless the cards are simulated.
  std::shared_ptr<SimulatedDriver> simulated;

  /// The entries of `cards` that a runtime with that many devices has.
  [[nodiscard]] std::vector<std::pair<Device, int>> cards_among(std::size_t devices) const;
  /// The card of a device, if the harness's own memory can pass for that card's.
  [[nodiscard]] std::optional<int> simulated_card(int device) const;
  /// Throws a Violation if the cards still hold anything. The runtime and its tensors are gone.
  void check_leftovers() const;
};

/// The seed makes some or all of the devices GPUs. Simulated cards work by the scheduler's clock.
Rig make_rig(std::uint64_t seed, Cards cards, const std::shared_ptr<Scheduler>& scheduler,
             bool ignores_waits = false);

}  // namespace rondo::stress
