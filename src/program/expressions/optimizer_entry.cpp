#include "program/expressions/optimizer_entry.hpp"

#include <algorithm>

#include "graph/graph_data.hpp"
#include "program/checks/row_scaling.hpp"
#include "program/expressions/call.hpp"
#include "program/reader/graph_reader.hpp"
#include "program/reader/literal.hpp"
#include "rondo/optimizer.hpp"

namespace rondo {
namespace {

class OptimizerEntry {
 public:
  OptimizerEntry(const YamlValue& entry, GraphReader& graph, ExpressionReader& expressions,
                 Declarations& declarations)
      : entry_(entry), graph_(graph), expressions_(expressions), declarations_(declarations) {}

  void add() {
    for (const std::string_view key : {"lr", "learning_rate"}) {
      if (entry_.find(key) != nullptr) entry_.at(key).refuse("write \"rate\" for \"{}\"", key);
    }
    entry_.allow_keys({"minimize",     "minimise",     "optimizer",   "optimiser", "rate",
                       "momentum",     "nesterov",     "beta1",       "beta2",     "epsilon",
                       "weight_decay", "clip_norm",    "clip_value",  "schedule",  "warmup_steps",
                       "total_steps",  "final_factor", "decay_every", "decay",     "algorithm",
                       "variables",    "frozen"});
    OptimizerOptions options = read_options();
    const YamlValue& loss = *loss_of_entry(entry_);
    MinimizeOptions step{.loss = expressions_.value(expressions_.begin(options.name, loss)),
                         .origin = entry_.where()};
    if (!is_float(expressions_.type(step.loss).dtype))
      loss.refuse("a loss must be of floats, not {}", to_string(expressions_.type(step.loss)));
    std::vector<Variable> variables;
    step.reads = find_reads(step.loss, variables);
    step.weight = weight_of(loss, step.loss);
    if (entry_.find("rate") != nullptr) {
      const Expression rate = expressions_.begin(options.name, entry_.at("rate"));
      if (rate.is(Expression::Kind::number)) {
        options.rate = read_number(rate.token);
      } else {
        step.rate = expressions_.value(rate);
      }
    }
    if (options.schedule.kind == ScheduleKind::cosine && entry_.find("total_steps") == nullptr)
      step.progress = expressions_.add(entry_, "Progress", {});
    const Optimizer optimizer = entry_.here([&] { return Optimizer(variables, options); });
    declarations_.add_optimizer(entry_, options.name, variables, optimizer.state());
    optimizer.minimize(graph_.builder(), step);
  }

 private:
  // A key that would do nothing is refused, since its user expects an effect.
  template <class Setting, class Read>
  void read(std::string_view key, Setting& setting, const Read& read_value, bool applies = true,
            std::string_view needs = {}) const {
    if (entry_.find(key) == nullptr) return;
    const YamlValue& value = entry_.at(key);
    if (!applies) value.refuse("\"{}\" is only for {}", key, needs);
    setting = value.about("key", key, [&] { return read_value(value); });
  }

  [[nodiscard]] OptimizerOptions read_options() const {
    const auto count = [](const YamlValue& value) { return read_at_least(value, 0); };
    const auto kind = [](const YamlValue& value) {
      return static_cast<OptimizerKind>(read_choice(value, {"sgd", "adam", "adamw"}));
    };
    OptimizerOptions options{.name = declarations_.next_optimizer_name()};
    for (const std::string_view key : {"optimizer", "optimiser"}) read(key, options.kind, kind);
    const bool is_sgd = options.kind == OptimizerKind::sgd;
    read("momentum", options.momentum, read_number, is_sgd, "optimizer: sgd");
    read("nesterov", options.nesterov, read_flag, is_sgd, "optimizer: sgd");
    read("beta1", options.beta1, read_number, !is_sgd, "adam and adamw");
    read("beta2", options.beta2, read_number, !is_sgd, "adam and adamw");
    read("epsilon", options.epsilon, read_number, !is_sgd, "adam and adamw");
    read("weight_decay", options.weight_decay, read_number);
    read("clip_norm", options.clip_norm, read_number);
    read("clip_value", options.clip_value, read_number);
    read("algorithm", options.algorithm, [](const YamlValue& value) {
      return static_cast<AlgorithmChoice>(read_choice(value, {"auto", "ring", "direct"}));
    });
    RateSchedule& schedule = options.schedule;
    read("schedule", schedule.kind, [](const YamlValue& value) {
      return static_cast<ScheduleKind>(read_choice(value, {"constant", "cosine", "step"}));
    });
    const bool is_cosine = schedule.kind == ScheduleKind::cosine;
    const bool is_stepped = schedule.kind == ScheduleKind::step;
    read("warmup_steps", schedule.warmup_steps, count);
    read("total_steps", schedule.total_steps, count, is_cosine, "schedule: cosine");
    read("final_factor", schedule.final_factor, read_number, is_cosine, "schedule: cosine");
    read("decay_every", schedule.decay_every, count, is_stepped, "schedule: step");
    read("decay", schedule.decay, read_number, is_stepped, "schedule: step");
    return options;
  }

  // By node: whether a gradient could reach it from the loss.
  [[nodiscard]] std::vector<bool> sources_of(const ValueRef& loss) const {
    const GraphData& data = GraphData::of(graph_.builder());
    std::vector<bool> is_source(loss.node + 1);
    is_source.back() = true;
    for (std::size_t index = is_source.size(); index-- > 0;) {
      const Node& node = data.nodes[index];
      if (!is_source[index] || node.op->stops_gradient) continue;
      for (const ValueRef& input : node.inputs) is_source[input.node] = true;
    }
    return is_source;
  }

  std::vector<ValueRef> find_reads(const ValueRef& loss, std::vector<Variable>& variables) const {
    const auto listed = [&](std::string_view key) {
      std::vector<Variable> named;
      for (const YamlValue& name : entry_.list_at(key)) {
        const std::vector<Variable> found = declarations_.variables_under(name);
        named.insert(named.end(), found.begin(), found.end());
      }
      return named;
    };
    const std::vector<Variable> chosen = listed("variables");
    const std::vector<Variable> frozen = listed("frozen");
    const GraphData& data = GraphData::of(graph_.builder());
    const std::vector<bool> is_source = sources_of(loss);
    std::vector<ValueRef> reads;
    for (std::size_t index = 0; index < is_source.size(); ++index) {
      const Node& node = data.nodes[index];
      if (!is_source[index] || !node.variable || node.writes_variable()) continue;
      const Variable& variable = *node.variable;
      const bool is_wanted =
          entry_.find("variables") == nullptr || std::ranges::count(chosen, variable) > 0;
      if (!is_wanted || !is_float(variable.options().dtype) ||
          Declarations::is_statistic(variable) ||
          std::ranges::count(frozen, variable) + std::ranges::count(variables, variable) > 0)
        continue;
      variables.push_back(variable);
      reads.push_back({index});
    }
    if (reads.empty()) entry_.refuse("the loss depends on no variable that could be trained");
    return reads;
  }

  // The elements of the loss for each row of the batch, if that is known before the run.
  [[nodiscard]] std::optional<std::int64_t> elements_a_row(const ValueRef& loss) const try {
    if (std::ranges::count(expressions_.type(loss).shape, unknown_extent) != 1) return std::nullopt;
    const std::vector<NodeTypes> types =
        types_for_batch(GraphData::of(graph_.builder()), graph_.feeds(), graph_.batch());
    std::int64_t count = 0;
    for (std::size_t rank = 0; rank < expressions_.placement(loss).size(); ++rank) {
      const Shape& shape = types[loss.node].of(rank)[loss.result].shape;
      if (!shape.is_known()) return std::nullopt;
      count += shape.count();
    }
    return count % graph_.batch() == 0 ? std::optional(count / graph_.batch()) : std::nullopt;
  } catch (const Error&) {
    // A batch that does not fit the model is reported once the graph is whole.
    return std::nullopt;
  }

  // What makes the sum of the loss's elements, over all its members, into their mean.
  [[nodiscard]] ValueRef weight_of(const YamlValue& written, const ValueRef& loss) const {
    const Expression place{Expression::Kind::call, entry_};
    const FunctionCall call(expressions_, place);
    const TensorType type = call.type(loss);
    const Placement placement = expressions_.placement(loss);
    const RowScaling::Scaling scaling =
        graph_.has_dataset() ? expressions_.row_scaling().read(loss) : RowScaling::Scaling();
    if (scaling.is_own && !scaling.has_row_axis) {
      written.refuse(
          "this loss is of each rank's own rows, so it would change with the number of ranks; give "
          "a loss for each row, or take the rows together with the function sum or mean");
    }
    if (type.shape.is_known())
      return call.number(
          1 / static_cast<double>(type.shape.count() * static_cast<std::int64_t>(placement.size())),
          loss);
    // The size of the batch is at hand, which spares the ranks an exchange.
    if (const auto each = scaling.is_own ? elements_a_row(loss) : std::nullopt) {
      const ValueRef rows = expressions_.add(
          entry_, "BatchSize", {.attributes = {{"dtype", type.dtype}}, .placement = placement});
      return call.op("Div", {call.number(1 / static_cast<double>(*each), loss), rows});
    }
    const ValueRef count = expressions_.over_all_ranks(entry_, call.op("Size", {loss}));
    return call.op("Div", {call.number(1, loss), expressions_.cast(entry_, count, type.dtype)});
  }

  const YamlValue& entry_;
  GraphReader& graph_;
  ExpressionReader& expressions_;
  Declarations& declarations_;
};

}  // namespace

const YamlValue* loss_of_entry(const YamlValue& item) {
  if (item.find("op") != nullptr) return nullptr;
  for (const std::string_view key : {"minimize", "minimise"}) {
    if (item.find(key) != nullptr) return &item.at(key);
  }
  return nullptr;
}

void add_optimizer_entry(const YamlValue& entry, GraphReader& graph, ExpressionReader& expressions,
                         Declarations& declarations) {
  OptimizerEntry(entry, graph, expressions, declarations).add();
}

}  // namespace rondo
