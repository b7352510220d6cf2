// SGD, Adam and AdamW, with clipping and schedules of the rate. Program files, graphs, eager code
// and Python all use these. Each takes the steps of PyTorch's optimiser of the same name.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/collective.hpp"
#include "rondo/export.h"
#include "rondo/graph.hpp"
#include "rondo/value.hpp"
#include "rondo/variable.hpp"

namespace rondo {

enum class OptimizerKind : std::uint8_t { sgd, adam, adamw };
enum class ScheduleKind : std::uint8_t { constant, cosine, step };

/// What the rate is multiplied by at each step.
struct RateSchedule {
  ScheduleKind kind = ScheduleKind::constant;
  /// The first steps are also multiplied by 1 / N, 2 / N and so on, up to 1.
  std::int64_t warmup_steps = 0;
  /// `cosine` falls from 1 to `final_factor` over this many steps, and then stays there.
  std::int64_t total_steps = 0;
  double final_factor = 0;
  /// `step` multiplies by `decay` each time that this many steps have been made.
  std::int64_t decay_every = 0;
  double decay = 0.1;
};

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::adam;
  double rate = 0.001;
  RateSchedule schedule{};
  /// For SGD.
  double momentum = 0;
  bool nesterov = false;
  /// For Adam and AdamW.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// By default 0.01 for AdamW, which shrinks the weights, and 0 for the others, which add to the
  /// gradients.
  std::optional<double> weight_decay{};
  /// The most for the norm of all the gradients together, and for each element. 0 is no limit.
  double clip_norm = 0;
  double clip_value = 0;
  /// For the all-reduces of the gradients.
  AlgorithmChoice algorithm = AlgorithmChoice::automatic;
  /// The names of its nodes and of its own variables start with this one.
  std::string name = "optimizer";
};

struct MinimizeOptions {
  /// The sum of its elements over all its members, each times `weight`, is what is to fall.
  ValueRef loss{};
  std::optional<ValueRef> weight{};
  /// For each of the optimiser's variables, in order, a `Read` of it that the loss depends on.
  std::vector<ValueRef> reads{};
  /// A float scalar, in place of the options' rate. The schedule still multiplies it.
  std::optional<ValueRef> rate{};
  /// A float scalar that goes from 0 to 1, for a cosine schedule that has no `total_steps`.
  std::optional<ValueRef> progress{};
  /// The new nodes have this origin.
  std::string origin{};
};

/// An optimiser has variables of its own, such as Adam's means, which its copies share. Immutable,
/// and safe to share among threads.
class RONDO_API Optimizer {
 public:
  /// Throws `invalid_argument` for an option that cannot be, or that its kind or schedule does not
  /// use, and for a variable that is not of floats.
  explicit Optimizer(std::vector<Variable> variables, OptimizerOptions options = {});

  /// The optimiser's own variables. Give these to a checkpoint too.
  [[nodiscard]] const std::vector<Variable>& state() const noexcept;

  /// Adds the nodes of one step: the gradients, their sums over the members of each variable's
  /// group, and the updates. The gradients of a variable that is declared `per_rank` are not
  /// summed.
  void minimize(GraphBuilder& builder, const MinimizeOptions& options) const;

  /// Takes one step with eager ops, or traces it. There is a gradient for each variable, in order,
  /// and they are summed as above. `rate` is a float scalar, in place of the options' rate.
  void step(std::span<const Value> gradients, const std::optional<Value>& rate = {},
            const Site& site = {}) const;

 private:
  struct Definition;
  std::shared_ptr<const Definition> definition_;
};

}  // namespace rondo
