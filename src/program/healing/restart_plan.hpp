// Choosing the state that a job goes on from, and who sends whom which of its tensors. Every
// process works it out from the same offers.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/spread.hpp"
#include "program/healing/holdings.hpp"

namespace rondo {

/// What one process has in its memory.
struct StateOffer {
  std::vector<HeldState> states{};
  /// No type says that the variable has no value.
  std::map<std::string, std::optional<TensorType>> tensors{};
  /// The devices that the process had when the program started last.
  std::vector<Device> devices{};
};

/// One tensor of a state; see `HeldPlace`.
struct NeededTensor {
  std::string name;
  std::span<const Device> devices{};
  const std::string* variable = nullptr;
};

struct TensorSupply {
  std::string name;
  std::optional<TensorType> type;
  std::uint32_t from = 0;
  /// The processes that need it and lack it.
  Processes to{};
};

struct RestartPlan {
  /// The latest whose tensors are all there, or else null.
  const HeldState* state = nullptr;
  /// For each of those tensors, in the order of `needs_of`.
  std::vector<TensorSupply> supplies{};
  /// As `variable "x" on cpu:1`, if there is no state since a device is gone that had the only
  /// copy.
  std::string lost_variable{};
};

/// `offers` are by process, and `spread` is that of the runtime which is to go on.
RestartPlan plan_restart(std::span<const StateOffer> offers, const Spread& spread,
                         FunctionRef<std::vector<NeededTensor>(const HeldState&)> needs_of);

}  // namespace rondo
