// The parts of a program's states that one process has in its memory, between two runtimes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "program/checkpoint/saved_state.hpp"
#include "program/definition.hpp"

namespace rondo {

struct HeldState {
  /// Of all the graphs together, so it orders the states.
  std::int64_t runs = 0;
  /// The state's `state_text`, and `MetricsFile::text` at that time.
  std::string text;
  std::string metrics{};

  bool operator==(const HeldState&) const = default;
};

/// One tensor of a state.
struct HeldPlace {
  /// The name says which value this is, so states that have the same value share a tensor.
  std::string name;
  Tensor* tensor = nullptr;
  /// For a variable's copy, the devices that it is for. Every process needs any other tensor.
  std::span<const Device> devices{};
  /// For a variable's copy, its name in the program.
  const std::string* variable = nullptr;
};

std::vector<HeldPlace> places_of(const ProgramDefinition& program, Checkpoint& state);

struct Holdings {
  /// `state` is this process's part, from when it had `devices`.
  void add(const ProgramDefinition& program, Checkpoint state, std::span<const Device> devices,
           std::string metrics);

  std::vector<HeldState> states;
  /// An empty one says that the variable has no value.
  std::map<std::string, Tensor> tensors;
};

}  // namespace rondo
