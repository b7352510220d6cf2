// The ops of one step: the schedule, the sums over ranks, clipping and the update rules.
#pragma once

#include <optional>
#include <vector>

#include "optimizers/emitter.hpp"
#include "optimizers/recipe.hpp"

namespace rondo::optimizers {

class Step {
 public:
  /// Adds the ops that give this step's rate, and changes no variable. `rate` and `progress` are
  /// float scalars, as in `MinimizeOptions`.
  Step(const Recipe& recipe, Emitter& emitter, const std::optional<Term>& rate,
       const std::optional<Term>& progress);

  /// Whether each update is only the rate times the gradient, and loses nothing if the rate is
  /// applied before the backward pass.
  [[nodiscard]] bool can_scale_first() const;
  /// The rate with its schedule applied.
  [[nodiscard]] Term rate(DType dtype, const Placement& placement) const;

  /// Adds the rest. There is a gradient for each parameter, with its placement. If they
  /// `are_scaled`, they have been multiplied by the rate.
  void finish(std::vector<Term> gradients, bool are_scaled = false);

 private:
  /// A scalar that is computed once, and brought to each dtype and placement that needs it.
  class Scalar {
   public:
    explicit Scalar(const Term& value) : forms_{value} {}
    Term beside(const Term& other);

   private:
    std::vector<Term> forms_;
  };

  [[nodiscard]] Term at_home(const Term& scalar) const;
  [[nodiscard]] Term scheduled(Term rate, const std::optional<Term>& progress) const;
  void sum_over_ranks(std::vector<Term>& gradients) const;
  [[nodiscard]] Term norm_of(const std::vector<Term>& gradients) const;
  void prepare_scalars(const std::vector<Term>& gradients);

  [[nodiscard]] Term sgd_change(const Parameter& parameter, const Term& gradient);
  [[nodiscard]] Term adam_change(const Parameter& parameter, const Term& gradient);
  [[nodiscard]] Term running_mean(const Variable& mean, const Term& latest, double beta) const;
  void update(const Parameter& parameter, Term gradient);

  const Recipe& recipe_;
  const OptimizerOptions& options_;
  Emitter& emitter_;
  /// The steps made before this one. It and the rate are `f64`, on the recipe's home.
  std::optional<Term> made_;
  Term rate_;

  std::optional<Scalar> clip_factor_;
  /// What the direction of an update is multiplied by.
  std::optional<Scalar> step_size_;
  std::optional<Scalar> epsilon_;
  /// The part of each weight that AdamW takes away.
  std::optional<Scalar> shrinkage_;
};

}  // namespace rondo::optimizers
