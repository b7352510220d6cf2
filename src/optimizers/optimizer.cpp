// The two ways to take a step: as nodes of a graph, and as eager calls.
#include "rondo/optimizer.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/gradient_sums.hpp"
#include "graph/graph_data.hpp"
#include "optimizers/step.hpp"
#include "runtime/eager/chain.hpp"
#include "runtime/eager/value_data.hpp"

namespace rondo {
namespace optimizers {
namespace {

class GraphEmitter final : public Emitter {
 public:
  GraphEmitter(GraphBuilder& builder, std::string name, std::string origin)
      : builder_(builder), name_(std::move(name)), origin_(std::move(origin)) {}

  Term term_of(const ValueRef& value) {
    return {this, value, builder_.placement(value), builder_.types(value)[0].dtype};
  }

  // The node's place in the graph makes its name unique, over several calls of `minimize` too.
  Term add(std::string_view op, const std::vector<Term>& inputs, Attributes attributes,
           const Placement& placement) override {
    NodeOptions node{.name = fmt::format("{}/{}/{}", name_, subject_, builder_.size()),
                     .op = std::string(op),
                     .attributes = std::move(attributes),
                     .placement = placement,
                     .origin = origin_};
    for (const Term& input : inputs) node.inputs.push_back(std::get<ValueRef>(input.value));
    return term_of(builder_.add(std::move(node)));
  }

  // In a program file, these two characters pick a node's result and its component.
  void work_on(std::string_view subject) override {
    subject_ = subject;
    std::ranges::replace_if(subject_, [](char each) { return each == ':' || each == '@'; }, '_');
  }

  /// What the names of a backward pass start with.
  [[nodiscard]] std::string gradient_name() const {
    std::string name = name_ + "/gradient";
    const auto has_it = [&](const Node& node) { return node.name.starts_with(name); };
    if (std::ranges::any_of(GraphData::of(builder_).nodes, has_it))
      name += std::to_string(builder_.size());
    return name;
  }

 private:
  GraphBuilder& builder_;
  std::string name_;
  std::string origin_;
  std::string subject_;
};

class EagerEmitter final : public Emitter {
 public:
  EagerEmitter(std::shared_ptr<Engine> engine, const Site& site)
      : engine_(std::move(engine)), site_(site) {}

  Term term_of(const Value& value) { return {this, value, value.placement(), value.type().dtype}; }

  Term add(std::string_view op, const std::vector<Term>& inputs, Attributes attributes,
           const Placement& placement) override {
    InputList values;
    for (const Term& input : inputs) values.add(std::get<Value>(input.value));
    const std::optional<Placement> where = placement;
    CallResults results =
        make_call(*engine_, {op, values, attributes, where, site_.source}, site_.handler);
    return term_of(first_of(std::move(results).all(), op, site_.source));
  }

 private:
  std::shared_ptr<Engine> engine_;
  const Site& site_;
};

void check_scalar(std::string_view name, const TensorType& type) {
  if (!is_float(type.dtype) || type.shape != Shape())
    refuse("the {} is {}; it must be a float scalar", name, to_string(type));
}

void check_count(const Recipe& recipe, std::size_t count, std::string_view noun) {
  if (count == recipe.parameters.size()) return;
  refuse("it has {}, but is given {}; give one for each",
         counted(recipe.parameters.size(), "variable"), counted(count, noun));
}

void check_placement(const Parameter& parameter, const Placement& given, std::string_view noun) {
  const Placement& wanted = parameter.variable.options().placement;
  if (given == wanted) return;
  refuse("variable \"{}\" is on {}, but its {} is on {}", parameter.name, to_string(wanted), noun,
         to_string(given));
}

void check_reads(const Recipe& recipe, const GraphBuilder& builder,
                 const std::vector<ValueRef>& reads) {
  check_count(recipe, reads.size(), "read");
  for (std::size_t index = 0; index < reads.size(); ++index) {
    const Parameter& parameter = recipe.parameters[index];
    const Placement placement = builder.placement(reads[index]);
    const Node& node = GraphData::of(builder).nodes[reads[index].node];
    if (node.op->name != "Read" || node.variable != parameter.variable)
      refuse("{} is not a Read of variable \"{}\"", describe(node), parameter.name);
    check_placement(parameter, placement, "Read");
  }
}

// Eager ops take effect one by one, so a mistake found later would leave half a step made.
void check_gradients(const Recipe& recipe, std::span<const Value> gradients, Engine& engine) {
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    const Parameter& parameter = recipe.parameters[index];
    const VariableOptions& variable = parameter.variable.options();
    ValueData::of(gradients[index]).check_belongs_to(engine);
    check_placement(parameter, gradients[index].placement(), "gradient");
    for (std::size_t rank = 0; rank < variable.placement.size(); ++rank) {
      const TensorType wanted{variable.dtype, parameter.variable.shape(rank)};
      const TensorType& given = gradients[index].type(rank);
      if ((given.dtype == wanted.dtype || given.dtype == gradient_dtype(wanted.dtype)) &&
          (variable.is_reshapable || compatible(given.shape, wanted.shape))) {
        continue;
      }
      refuse("variable \"{}\" is {}, but its gradient is {}", parameter.name, to_string(wanted),
             to_string(given));
    }
  }
}

void add_step(const Recipe& recipe, GraphBuilder& builder, const MinimizeOptions& options) {
  check_reads(recipe, builder, options.reads);
  GraphEmitter emitter(builder, recipe.options.name, options.origin);
  const auto scalar = [&](std::string_view name, const std::optional<ValueRef>& value) {
    if (!value) return std::optional<Term>();
    for (const TensorType& type : builder.types(*value)) check_scalar(name, type);
    return std::optional(emitter.term_of(*value));
  };
  GradientOptions backward{.of = options.loss,
                           .by = options.reads,
                           .weight = options.weight,
                           .name = emitter.gradient_name(),
                           .origin = options.origin};
  Step step(recipe, emitter, scalar("rate", options.rate), scalar("progress", options.progress));

  // Weighting the loss by the rate spares a pass over the weights.
  const Term weight = emitter.term_of(options.weight.value_or(options.loss));
  const bool is_scaled = step.can_scale_first() && is_float(weight.dtype);
  if (is_scaled) {
    const DType dtype = gradient_dtype(weight.dtype);
    Term scale = step.rate(dtype, builder.placement(options.loss));
    if (options.weight) scale = scale * converted(weight, dtype);
    backward.weight = std::get<ValueRef>(scale.value);
  }
  std::vector<Term> gradients;
  for (const ValueRef& gradient : builder.add_gradients(backward))
    gradients.push_back(emitter.term_of(gradient));
  step.finish(std::move(gradients), is_scaled);
}

void take_step(const Recipe& recipe, std::span<const Value> gradients,
               const std::optional<Value>& rate, const Site& site) {
  check_count(recipe, gradients.size(), "gradient");
  const std::shared_ptr<Engine> engine = ValueData::of(gradients[0]).live_engine();
  check_gradients(recipe, gradients, *engine);
  EagerEmitter emitter(engine, site);
  std::optional<Term> given_rate;
  if (rate) {
    for (std::size_t rank = 0; rank < rate->placement().size(); ++rank)
      check_scalar("rate", rate->type(rank));
    given_rate = emitter.term_of(*rate);
  }
  std::vector<Term> terms;
  for (const Value& gradient : gradients) terms.push_back(emitter.term_of(gradient));
  Step(recipe, emitter, given_rate, std::nullopt).finish(std::move(terms));
}

// The messages of nodes and of op calls have the origin already.
[[noreturn]] void rethrow_from(std::string_view name, const std::string& origin,
                               const Error& error) {
  const std::string place = origin.empty() ? "" : origin + ": ";
  if (!place.empty() && error.status().message().starts_with(place)) throw Error(error.status());
  throw Error(with_context(fmt::format("{}Optimizer \"{}\"", place, name), error.status()));
}

}  // namespace
}  // namespace optimizers

struct Optimizer::Definition : optimizers::Recipe {
  using Recipe::Recipe;
};

Optimizer::Optimizer(std::vector<Variable> variables, OptimizerOptions options) {
  const std::string name = options.name;
  try {
    definition_ = std::make_shared<const Definition>(std::move(variables), std::move(options));
  } catch (const Error& error) {
    optimizers::rethrow_from(name, {}, error);
  }
}

const std::vector<Variable>& Optimizer::state() const noexcept { return definition_->state; }

void Optimizer::minimize(GraphBuilder& builder, const MinimizeOptions& options) const try {
  optimizers::add_step(*definition_, builder, options);
} catch (const Error& error) {
  optimizers::rethrow_from(definition_->options.name, options.origin, error);
}

void Optimizer::step(std::span<const Value> gradients, const std::optional<Value>& rate,
                     const Site& site) const try {
  optimizers::take_step(*definition_, gradients, rate, site);
} catch (const Error& error) {
  optimizers::rethrow_from(definition_->options.name, to_string(site.source), error);
}

}  // namespace rondo
