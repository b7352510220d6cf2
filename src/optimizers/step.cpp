// Scalars are worked out once a step, in f64, since 1 - beta^t loses most of an f32's digits. What
// is done for each element of a variable is one elementwise chain, which the compiler fuses.
#include "optimizers/step.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

#include "core/collective.hpp"
#include "core/fail.hpp"
#include "graph/gradient_sums.hpp"

namespace rondo::optimizers {
namespace {

// PyTorch adds this to the norm before it divides by it.
constexpr double norm_margin = 1e-6;

Term all_reduced(const Term& x, AlgorithmChoice algorithm) {
  if (x.placement.group() == nullptr) return x;
  const std::string name(algorithm_names[static_cast<std::size_t>(algorithm)]);
  return emit("AllReduce", x, Attributes{{"algorithm", name}});
}

Term clamped(const Term& x, double low, double high) {
  return emit("Min", emit("Max", x, low), high);
}

}  // namespace

Term Step::Scalar::beside(const Term& other) {
  for (const Term& form : forms_) {
    if (form.dtype == other.dtype && form.placement == other.placement) return form;
  }
  forms_.push_back(moved(converted(forms_[0], other.dtype), other.placement));
  return forms_.back();
}

Step::Step(const Recipe& recipe, Emitter& emitter, const std::optional<Term>& rate,
           const std::optional<Term>& progress)
    : recipe_(recipe), options_(recipe.options), emitter_(emitter) {
  const RateSchedule& schedule = options_.schedule;
  if (schedule.kind == ScheduleKind::cosine && schedule.total_steps == 0 && !progress)
    refuse("the schedule cosine needs total_steps");
  emitter_.work_on("rate");
  if (recipe_.steps) made_ = at_home(emitter_.state_op("Read", *recipe_.steps));
  rate_ = scheduled(
      rate ? at_home(*rate) : emitter_.number(options_.rate, DType::f64, recipe_.home), progress);
}

// A 16-bit gradient that had been multiplied by the rate could underflow.
bool Step::can_scale_first() const {
  const auto is_wide = [](const Parameter& parameter) {
    const DType dtype = parameter.variable.options().dtype;
    return gradient_dtype(dtype) == dtype;
  };
  return options_.kind == OptimizerKind::sgd && options_.momentum == 0 &&
         recipe_.weight_decay == 0 && options_.clip_norm == 0 && options_.clip_value == 0 &&
         std::ranges::all_of(recipe_.parameters, is_wide);
}

Term Step::rate(DType dtype, const Placement& placement) const {
  return moved(converted(rate_, dtype), placement);
}

Term Step::at_home(const Term& scalar) const {
  return converted(moved(scalar, recipe_.home), DType::f64);
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): the recipe has all that its options need
Term Step::scheduled(Term rate, const std::optional<Term>& progress) const {
  const RateSchedule& schedule = options_.schedule;
  if (schedule.kind == ScheduleKind::cosine) {
    const Term done = schedule.total_steps > 0 ? *made_ / static_cast<double>(schedule.total_steps)
                                               : at_home(*progress);
    const Term wave = emit("Cos", clamped(done, 0, 1) * std::numbers::pi) + 1.0;
    rate = rate * (wave * ((1 - schedule.final_factor) / 2) + schedule.final_factor);
  } else if (schedule.kind == ScheduleKind::step) {
    const Term decays = emit("Floor", *made_ / static_cast<double>(schedule.decay_every));
    rate = rate * emit("Pow", schedule.decay, decays);
  }
  if (schedule.warmup_steps == 0) return rate;
  return rate * emit("Min", (*made_ + 1.0) / static_cast<double>(schedule.warmup_steps), 1.0);
}

// The backward pass reaches the last layer first, so that layer's all-reduce can start first.
void Step::sum_over_ranks(std::vector<Term>& gradients) const {
  for (std::size_t index = gradients.size(); index-- > 0;) {
    const Parameter& parameter = recipe_.parameters[index];
    Term& gradient = gradients[index];
    emitter_.work_on(parameter.name);
    gradient = converted(gradient, gradient_dtype(gradient.dtype));
    if (!parameter.is_per_rank()) gradient = all_reduced(gradient, options_.algorithm);
  }
}

Term Step::norm_of(const std::vector<Term>& gradients) const {
  // Sums of squares that can be added where they lie are added first, to spare exchanges.
  struct Part {
    Term squares;
    bool is_per_rank = false;
  };
  std::vector<Part> parts;
  for (std::size_t index = gradients.size(); index-- > 0;) {
    const Term& gradient = gradients[index];
    const Part own{emit("ReduceSum", gradient * gradient, Attributes{{"keepdims", false}}),
                   recipe_.parameters[index].is_per_rank()};
    const auto alike = std::ranges::find_if(parts, [&](const Part& part) {
      return part.is_per_rank == own.is_per_rank && part.squares.dtype == gradient.dtype &&
             part.squares.placement == gradient.placement;
    });
    if (alike == parts.end()) {
      parts.push_back(own);
    } else {
      alike->squares = alike->squares + own.squares;
    }
  }
  std::optional<Term> total;
  for (const auto& [squares, is_per_rank] : parts) {
    const Term whole = at_home(is_per_rank ? all_reduced(squares, options_.algorithm) : squares);
    total = total ? *total + whole : whole;
  }
  return emit("Sqrt", *total);
}

void Step::prepare_scalars(const std::vector<Term>& gradients) {
  if (options_.clip_norm > 0) {
    emitter_.work_on("norm");
    const Term ratio = emit("Div", options_.clip_norm, norm_of(gradients) + norm_margin);
    clip_factor_.emplace(emit("Min", ratio, 1.0));
  }
  emitter_.work_on("rate");
  if (options_.kind == OptimizerKind::sgd) {
    step_size_.emplace(rate_);
    return;
  }
  // Both means start from zero, and are divided by 1 - beta^t to make up for that. Applying those
  // divisions to the rate and to epsilon spares each element two of them.
  const Term count = *made_ + 1.0;
  const Term root = emit("Sqrt", 1.0 - emit("Pow", options_.beta2, count));
  const Term filled = 1.0 - emit("Pow", options_.beta1, count);
  step_size_.emplace(rate_ * root / filled);
  epsilon_.emplace(root * options_.epsilon);
  if (options_.kind == OptimizerKind::adamw && recipe_.weight_decay > 0)
    shrinkage_.emplace(rate_ * recipe_.weight_decay);
}

Term Step::sgd_change(const Parameter& parameter, const Term& gradient) {
  Term direction = gradient;
  if (parameter.velocity) {
    const Term kept = emitter_.state_op("Read", *parameter.velocity) * options_.momentum;
    const Term velocity = emitter_.state_op("Assign", *parameter.velocity, {kept + gradient});
    direction = options_.nesterov ? velocity * options_.momentum + gradient : velocity;
  }
  return direction * step_size_->beside(gradient);
}

// Adding a part of the gap takes one op less. With a small beta it could round away a `latest` that
// is far below the old mean.
Term Step::running_mean(const Variable& mean, const Term& latest, double beta) const {
  const Term old = emitter_.state_op("Read", mean);
  if (beta >= 0.5) return emitter_.state_op("AssignAdd", mean, {(latest - old) * (1 - beta)});
  const Term kept = old * beta;
  return emitter_.state_op("Assign", mean, {latest * (1 - beta) + kept});
}

Term Step::adam_change(const Parameter& parameter, const Term& gradient) {
  const Term mean = running_mean(*parameter.mean, gradient, options_.beta1);
  const Term square = running_mean(*parameter.square, gradient * gradient, options_.beta2);
  const Term epsilon = epsilon_->beside(gradient);
  const Term direction = mean / (emit("Sqrt", square) + epsilon);
  return direction * step_size_->beside(gradient);
}

void Step::update(const Parameter& parameter, Term gradient) {
  const Variable& variable = parameter.variable;
  const DType dtype = variable.options().dtype;
  // The forward pass's read has other readers, and so could not be part of the chain.
  std::optional<Term> weights;
  if (recipe_.weight_decay > 0 || dtype != gradient.dtype)
    weights = converted(emitter_.state_op("Read", variable), gradient.dtype);

  if (clip_factor_) gradient = gradient * clip_factor_->beside(gradient);
  if (options_.clip_value > 0)
    gradient = clamped(gradient, -options_.clip_value, options_.clip_value);
  if (recipe_.weight_decay > 0 && !shrinkage_)
    gradient = gradient + *weights * recipe_.weight_decay;
  Term change = parameter.mean ? adam_change(parameter, gradient) : sgd_change(parameter, gradient);
  if (shrinkage_) change = change + *weights * shrinkage_->beside(change);

  if (dtype == change.dtype) {
    emitter_.state_op("AssignSub", variable, {change});
  } else {
    emitter_.state_op("Assign", variable, {converted(*weights - change, dtype)});
  }
}
// NOLINTEND(bugprone-unchecked-optional-access)

void Step::finish(std::vector<Term> gradients, bool are_scaled) {
  sum_over_ranks(gradients);
  if (!are_scaled) prepare_scalars(gradients);
  for (std::size_t index = gradients.size(); index-- > 0;) {
    const Parameter& parameter = recipe_.parameters[index];
    emitter_.work_on(parameter.name);
    if (are_scaled) {
      emitter_.state_op("AssignSub", parameter.variable, {gradients[index]});
    } else {
      update(parameter, gradients[index]);
    }
  }
  if (!recipe_.steps) return;
  emitter_.work_on("steps");
  const Attributes one{{"dtype", DType::i64}, {"value", Tensor::scalar(std::int64_t{1})}};
  emitter_.state_op("AssignAdd", *recipe_.steps, {emitter_.add("Constant", {}, one, recipe_.home)});
}

}  // namespace rondo::optimizers
