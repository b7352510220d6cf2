#include "program_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "lowering.hpp"
#include "rondo/status.hpp"

namespace rondo::stress {
namespace {

template <class Items, class Spell>
std::string list_of(const Items& items, Spell spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return '[' + text + ']';
}

// The overloads of `literal` give the YAML of each kind of attribute.
std::string literal(const std::string& text) { return text; }
std::string literal(DType dtype) { return std::string(name_of(dtype)); }
std::string literal(Device device) { return to_string(device); }
std::string literal(const Group& group) { return group.name(); }
std::string literal(const Variable& variable) { return variable.options().name; }
std::string literal(const Graph& /*body*/) {
  throw Error(Code::internal, "no scenario has a node with a body");
}
std::string literal(F16 number) { return fmt::to_string(static_cast<float>(number)); }
std::string literal(BF16 number) { return fmt::to_string(static_cast<float>(number)); }
template <class Number>
  requires std::is_arithmetic_v<Number>
std::string literal(Number number) {
  return fmt::to_string(number);
}

std::string literal(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.rank() == 0) {
    return visit_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      return literal(tensor.elements<T>()[0]);
    });
  }
  const Shape inner(std::span(shape.begin() + 1, shape.end()));
  std::vector<std::string> rows;
  rows.reserve(static_cast<std::size_t>(shape[0]));
  for (std::int64_t row = 0; row < shape[0]; ++row)
    rows.push_back(literal(tensor.view(row * inner.count(), inner)));
  return list_of(rows, std::identity{});
}

template <class Item>
std::string literal(const std::vector<Item>& items) {
  return list_of(items, [](const Item& item) { return literal(item); });
}

std::string literal(const Placement& placement) {
  return placement.group() != nullptr ? literal(*placement.group())
                                      : literal(placement.devices()[0]);
}

std::string reference(const LoweredGraph& graph, const ValueRef& value) {
  return graph.nodes[value.node].name + (value.component ? '@' + to_string(*value.component) : "");
}

std::string references(const LoweredGraph& graph, const std::vector<ValueRef>& values) {
  return list_of(values, [&](const ValueRef& value) { return reference(graph, value); });
}

std::string node_line(const LoweredGraph& graph, const NodeOptions& node) {
  std::string text = fmt::format("name: {}, op: {}", node.name, node.op);
  if (node.placement) text += ", device: " + literal(*node.placement);
  if (!node.inputs.empty()) text += ", inputs: " + references(graph, node.inputs);
  if (!node.after.empty()) text += ", after: " + references(graph, node.after);
  for (const auto& [name, attribute] : node.attributes)
    text += fmt::format(", {}: {}", name,
                        std::visit([](const auto& value) { return literal(value); }, attribute));
  return fmt::format("      - {{{}}}\n", text);
}

// A nested list cannot spell the width of a matrix without rows. So each member's constant gets a
// row more, and a Slice takes that off again.
std::string constant_lines(const LoweredGraph& graph, NodeOptions node) {
  Tensors values = node.attributes.get<Tensors>("values");
  const auto lacks_rows = [](const Tensor& value) {
    return value.shape().rank() == 2 && value.shape()[0] == 0;
  };
  if (std::ranges::none_of(values, lacks_rows)) return node_line(graph, node);
  for (Tensor& value : values) {
    Tensor longer(value.dtype(), {value.shape()[0] + 1, value.shape()[1]});
    std::fill_n(longer.mutable_data(), longer.bytes(), std::byte{});
    std::copy_n(value.data(), value.bytes(), longer.mutable_data());
    value = std::move(longer);
  }
  node.attributes.set("values", std::move(values));
  const std::string name = std::exchange(node.name, node.name + "_padded");
  return node_line(graph, node) +
         fmt::format(
             "      - {{name: {}, op: Slice, inputs: [{}], starts: [0], ends: [-1], axes: [0]}}\n",
             name, node.name);
}

std::string run_name(const Action& submission) {
  return fmt::format("{}_step{}", graph_name(submission.graph), submission.step);
}

std::string graph_text(const Lowering& lowering, const Action& submission, const ProgramPlan& plan,
                       bool is_first) {
  LoweredGraph graph = lowering.lower(submission.graph);
  graph.nodes[0].op = "Constant";
  graph.nodes[0].attributes = {{"dtype", DType::i64}, {"value", Tensor::scalar(submission.step)}};
  std::string text = fmt::format("  {}:\n    nodes:\n", run_name(submission));
  for (const NodeOptions& node : graph.nodes)
    text += node.attributes.find("values") != nullptr ? constant_lines(graph, node)
                                                      : node_line(graph, node);
  if (plan.uses_until) {
    text += fmt::format(
        "      - {{name: runs, op: Step}}\n"
        "      - {{name: last, op: Constant, dtype: i64, value: {}}}\n"
        "      - {{name: done, op: Equal, inputs: [runs, last]}}\n",
        plan.repeat_of(is_first) - 1);
  }
  return text + fmt::format("    outputs: {}\n", references(graph, graph.outputs));
}

std::string declarations(const Lowering& lowering) {
  std::string text = fmt::format("devices: {{cpu: {}}}\n", lowering.groups()[0].size());
  if (lowering.groups().size() > 1) text += "groups:\n";
  for (const Group& group : std::span(lowering.groups()).subspan(1))
    text += fmt::format("  {}: {}\n", group.name(),
                        list_of(group.devices(), [](Device each) { return literal(each); }));
  if (!lowering.variables().empty()) text += "variables:\n";
  for (const Variable& variable : lowering.variables()) {
    const VariableOptions& options = variable.options();
    text += fmt::format("  - {{name: {}, device: {}, dtype: {}, shape: [{}, {}], values: {}}}\n",
                        options.name, literal(options.placement), literal(options.dtype),
                        options.shapes[0][0], options.shapes[0][1], literal(options.values));
  }
  return text;
}

}  // namespace

std::vector<std::vector<Action>> submissions_by_step(const Scenario& scenario) {
  std::vector<std::vector<Action>> steps;
  for (const Action& action : scenario.script) {
    if (!action.submits()) continue;
    const auto step = static_cast<std::size_t>(action.step);
    steps.resize(std::max(steps.size(), step + 1));
    steps[step].push_back({.graph = action.graph, .step = action.step});
  }
  std::erase_if(steps, [](const auto& submissions) { return submissions.empty(); });
  return steps;
}

std::string program_text(const Scenario& scenario, std::optional<std::size_t> busy_entry) {
  std::string text =
      fmt::format("# With segments of {} bytes and slices of at least {}, the host did this:\n",
                  scenario.segment_bytes, scenario.least_slice_bytes);
  for (const Action& action : scenario.script) text += fmt::format("#   {}\n", describe(action));
  const Lowering lowering(scenario);
  text += declarations(lowering) + "graphs:\n";
  std::string schedule = "run:\n";
  const ProgramPlan& plan = scenario.program;
  std::size_t entry = 0;
  for (const std::vector<Action>& submissions : submissions_by_step(scenario)) {
    std::vector<std::string> names;
    for (const Action& submission : submissions) {
      text += graph_text(lowering, submission, plan, names.empty());
      names.push_back(run_name(submission));
    }
    if (plan.uses_until && entry++ == busy_entry) {
      text += "  busy: {nodes: [{name: done, op: Constant, dtype: bool, value: false}]}\n";
      names.emplace_back("busy");
    }
    schedule += fmt::format("  - {{together: {}, repeat: {}}}\n", literal(names),
                            plan.uses_until ? "1e15, until: done" : literal(plan.repeat));
  }
  return text + schedule;
}

}  // namespace rondo::stress
