// An optimiser's options once they are checked, and the variables that it works on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rondo/optimizer.hpp"

namespace rondo::optimizers {

/// A variable that is trained, with the optimiser's own variables for it.
struct Parameter {
  Variable variable;
  /// The variable's name, or a stand-in that no other parameter has.
  std::string name;
  /// For SGD with momentum.
  std::optional<Variable> velocity{};
  /// For Adam: the running means of the gradient and of its square.
  std::optional<Variable> mean{};
  std::optional<Variable> square{};

  /// Whether its members hold different weights, so that their gradients are not to be summed.
  [[nodiscard]] bool is_per_rank() const noexcept;
};

struct Recipe {
  /// Throws `invalid_argument`.
  Recipe(std::vector<Variable> variables, OptimizerOptions given);

  OptimizerOptions options;
  double weight_decay = 0;
  std::vector<Parameter> parameters;
  /// Where the scalars of a step are computed: the largest of the variables' placements.
  Placement home;
  /// The number of steps made, if anything depends on it.
  std::optional<Variable> steps;
  /// All the optimiser's own variables.
  std::vector<Variable> state;
};

}  // namespace rondo::optimizers
