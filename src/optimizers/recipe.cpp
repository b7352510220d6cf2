#include "optimizers/recipe.hpp"

#include <cmath>
#include <set>
#include <string_view>
#include <utility>

#include "core/collective.hpp"
#include "core/fail.hpp"
#include "graph/gradient_sums.hpp"

namespace rondo::optimizers {
namespace {

void check_not_negative(std::string_view name, double value) {
  if (!std::isfinite(value) || value < 0)
    refuse("{} is {}; it must be a finite number of at least 0", name, value);
}

void check_beta(std::string_view name, double value) {
  if (std::isnan(value) || value < 0 || value >= 1)
    refuse("{} is {}; it must be at least 0 and less than 1", name, value);
}

// An option that has no effect is a mistake, which would otherwise show only as worse training.
void check_unused(bool is_given, std::string_view name, std::string_view user) {
  if (is_given) refuse("{} is only for {}; leave it out, or choose that", name, user);
}

void check_schedule(const RateSchedule& schedule) {
  const RateSchedule defaults;
  check_enum(schedule.kind, 3, "ScheduleKind");
  check_not_negative("warmup_steps", static_cast<double>(schedule.warmup_steps));
  check_not_negative("total_steps", static_cast<double>(schedule.total_steps));
  check_not_negative("final_factor", schedule.final_factor);
  check_not_negative("decay", schedule.decay);
  if (schedule.kind != ScheduleKind::cosine) {
    check_unused(schedule.total_steps != 0, "total_steps", "the schedule cosine");
    check_unused(schedule.final_factor != 0, "final_factor", "the schedule cosine");
  }
  if (schedule.kind != ScheduleKind::step) {
    check_unused(schedule.decay_every != 0, "decay_every", "the schedule step");
    check_unused(schedule.decay != defaults.decay, "decay", "the schedule step");
  } else if (schedule.decay_every <= 0) {
    refuse("the schedule step needs decay_every, a number of steps of at least 1");
  }
}

void check_options(const OptimizerOptions& options) {
  const OptimizerOptions defaults;
  if (options.name.empty() || options.name.find_first_of(":@") != std::string::npos)
    refuse("its name must not be empty, nor have a ':' or an '@'");
  check_enum(options.kind, 3, "OptimizerKind");
  check_enum(options.algorithm, algorithm_names.size(), "AlgorithmChoice");
  check_not_negative("rate", options.rate);
  check_not_negative("momentum", options.momentum);
  check_not_negative("epsilon", options.epsilon);
  check_not_negative("weight_decay", options.weight_decay.value_or(0));
  check_not_negative("clip_norm", options.clip_norm);
  check_not_negative("clip_value", options.clip_value);
  check_beta("beta1", options.beta1);
  check_beta("beta2", options.beta2);
  if (options.kind == OptimizerKind::sgd) {
    check_unused(options.beta1 != defaults.beta1, "beta1", "adam or adamw");
    check_unused(options.beta2 != defaults.beta2, "beta2", "adam or adamw");
    check_unused(options.epsilon != defaults.epsilon, "epsilon", "adam or adamw");
    if (options.nesterov && options.momentum == 0) refuse("nesterov needs a momentum, such as 0.9");
  } else {
    check_unused(options.momentum != 0, "momentum", "sgd");
    check_unused(options.nesterov, "nesterov", "sgd");
  }
  check_schedule(options.schedule);
}

bool counts_steps(const OptimizerOptions& options) {
  const RateSchedule& schedule = options.schedule;
  return options.kind != OptimizerKind::sgd || schedule.warmup_steps > 0 ||
         schedule.total_steps > 0 || schedule.decay_every > 0;
}

Variable zeros_beside(const Parameter& parameter, std::string name) {
  const VariableOptions& like = parameter.variable.options();
  if (like.is_reshapable) {
    refuse("variable \"{}\" is reshapable, but the optimiser's state for it needs a fixed shape",
           parameter.name);
  }
  const DType dtype = gradient_dtype(like.dtype);
  return Variable({.name = std::move(name),
                   .placement = like.placement,
                   .dtype = dtype,
                   .shapes = like.shapes,
                   .values = {dtype == DType::f64 ? Tensor::scalar(0.0) : Tensor::scalar(0.0F)},
                   .copies = like.copies,
                   .shares = like.shares});
}

std::vector<Parameter> parameters_of(std::vector<Variable> variables) {
  if (variables.empty()) refuse("it has no variable to train");
  std::vector<Parameter> parameters;
  std::set<const VariableOptions*> seen;
  std::set<std::string> names;
  for (Variable& variable : variables) {
    const VariableOptions& options = variable.options();
    std::string name = options.name.empty() ? std::to_string(parameters.size()) : options.name;
    if (!seen.insert(&options).second) refuse("variable \"{}\" is given twice", name);
    if (!is_float(options.dtype))
      refuse("variable \"{}\" holds {}; only floats can be trained", name, name_of(options.dtype));
    while (!names.insert(name).second) name += fmt::format(".{}", parameters.size());
    parameters.push_back({std::move(variable), std::move(name)});
  }
  return parameters;
}

}  // namespace

bool Parameter::is_per_rank() const noexcept {
  return variable.options().copies == VariableCopies::per_rank || variable.options().shares;
}

Recipe::Recipe(std::vector<Variable> variables, OptimizerOptions given)
    : options(std::move(given)),
      weight_decay(options.weight_decay.value_or(options.kind == OptimizerKind::adamw ? 0.01 : 0)),
      parameters(parameters_of(std::move(variables))),
      home(parameters[0].variable.options().placement) {
  check_options(options);
  for (Parameter& parameter : parameters) {
    const auto add_state = [&](std::string_view role) {
      return state.emplace_back(
          zeros_beside(parameter, fmt::format("{}.{}.{}", options.name, parameter.name, role)));
    };
    if (options.momentum != 0) parameter.velocity = add_state("velocity");
    if (options.kind != OptimizerKind::sgd) {
      parameter.mean = add_state("mean");
      parameter.square = add_state("square");
    }
    // A group of one is preferred to a device, as it would be with more ranks.
    const Placement& placement = parameter.variable.options().placement;
    if (placement.size() > home.size() || (home.group() == nullptr && placement.group() != nullptr))
      home = placement;
  }
  if (!counts_steps(options)) return;
  steps = state.emplace_back(VariableOptions{
      .name = options.name + ".steps",
      .placement = home,
      .dtype = DType::i64,
      .shapes = {Shape()},
      .values = {Tensor::scalar(std::int64_t{0})},
      .copies = home.group() != nullptr ? VariableCopies::replicated : VariableCopies::undeclared});
}

}  // namespace rondo::optimizers
