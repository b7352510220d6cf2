// A model of a program's state and steps, from which the real `plan_restart` chooses.
//
// Each tensor is one number in a *slot*. A step updates a second variable, if there is one, and
// then the weights, from a sum over all devices. A loss between the two leaves it half done.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/spread.hpp"
#include "random.hpp"

namespace rondo::stress {

/// A set of slots, devices or processes.
using Mask = std::uint32_t;

constexpr Mask mask_of(std::size_t index) noexcept { return Mask{1} << index; }

constexpr std::size_t most_modelled_devices = 10;

/// One process's part of a state.
struct ModelledPart {
  std::int64_t step = 0;
  Mask slots = 0;
  /// The weights, a replicated second variable, and the copies of one that is per rank.
  std::array<std::uint64_t, 2 + most_modelled_devices> values{};
  /// Tensors that a handover has brought are not offered as a state.
  bool is_state = true;
};

/// As `RunMemory`.
struct ModelledMemory {
  std::vector<ModelledPart> parts;
  Mask devices = 0;
};

struct ModelledRestart {
  /// None if the memories have no whole state.
  std::optional<std::int64_t> step;
  /// By process: what it has of that state after the handover.
  std::vector<ModelledPart> parts;
  std::string lost_variable;
};

class ModelledTraining {
 public:
  enum class Second : std::uint8_t { none, replicated, per_rank };

  ModelledTraining(std::size_t devices, Random& random);

  [[nodiscard]] const Group& devices() const noexcept { return devices_; }
  [[nodiscard]] Mask all_devices() const noexcept { return mask_of(devices_.size()) - 1; }
  [[nodiscard]] Second second() const noexcept { return second_; }
  [[nodiscard]] std::int64_t steps() const noexcept { return std::ssize(undisturbed_) - 1; }
  [[nodiscard]] Mask slots_of(Mask devices) const noexcept;

  /// What an undisturbed run has after that many steps.
  [[nodiscard]] ModelledPart undisturbed(std::int64_t step, Mask devices) const;
  /// Whether the part has all that those devices need, with the values of an undisturbed run.
  [[nodiscard]] bool is_right(const ModelledPart& part, Mask devices) const;

  /// Gives those devices' share of the sum that `end_step` needs.
  [[nodiscard]] std::uint64_t begin_step(ModelledPart& part, Mask devices) const;
  static void end_step(ModelledPart& part, std::uint64_t sum);

  /// Has `plan_restart` choose a state, and moves the tensors as that says.
  [[nodiscard]] ModelledRestart hand_over(std::span<const ModelledMemory> memories,
                                          const Spread& spread) const;

 private:
  Group devices_;
  Second second_;
  /// By step.
  std::vector<ModelledPart> undisturbed_;
};

}  // namespace rondo::stress
