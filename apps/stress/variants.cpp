#include <algorithm>

#include "generator.hpp"

namespace rondo::stress {
namespace {

std::size_t unused_id(const Operations& graph) {
  return graph.empty() ? 0 : std::ranges::max(graph, {}, &Operation::id).id + 1;
}

bool reads(const Operation& node, std::size_t id) {
  return std::ranges::count(node.inputs, id, &Operand::node) > 0;
}

Operation payload_node(const Scenario& scenario, std::size_t id, const Place& place,
                       const Type& type) {
  return {.id = id,
          .op = Op::payload,
          .place = place,
          .type = type,
          .rows = std::vector(scenario.size_of(place), type.rows)};
}

// Gives whether the op has any terms.
bool change_terms(Random& random, const Scenario& scenario, Operation& node) {
  Terms& terms = node.terms;
  if (node.op == Op::all_reduce && terms.algorithm != "direct" && random.one_in(2)) {
    terms.algorithm = "direct";
  } else if (node.op == Op::all_reduce || node.op == Op::reduce_scatter) {
    terms.reduce = terms.reduce == "max" ? "min" : "max";
  } else if (node.op == Op::broadcast) {
    terms.root = (terms.root + 1) % std::ssize(scenario.groups[scenario.group_of(node)]);
  } else if (node.op == Op::shift) {
    random.one_in(2) ? void(++terms.offset) : void(terms.wrap = !terms.wrap);
  } else {
    return false;
  }
  return true;
}

Type another_type(Random& random, Type type) {
  type.rows = std::max<std::int64_t>(type.rows, 0);
  if (type.dtype != DType::f64 && random.one_in(3)) {
    type.dtype = DType::f64;
  } else {
    ++(random.one_in(2) ? type.rows : type.width);
  }
  return type;
}

// The node's result changes too, so nothing may read it.
void change_op_or_type(Random& random, const Scenario& scenario, Operations& graph,
                       std::size_t index) {
  Operation& node = graph[index];
  node.rows.clear();
  if (node.op != Op::send && node.op != Op::receive && node.op != Op::barrier && random.one_in(3)) {
    node.op = Op::barrier;
    node.terms = {};
    return;
  }
  node.type = another_type(random, node.type);
  if (node.op == Op::receive) return;
  // A product of floats would depend on the order.
  if (node.terms.reduce == "prod") node.terms.reduce = "sum";
  Operation input = payload_node(scenario, unused_id(graph), node.place, node.type);
  node.inputs = {{input.id}};
  graph.insert(graph.begin() + static_cast<std::ptrdiff_t>(index), std::move(input));
}

}  // namespace

Operations with_mismatch(Random& random, const Scenario& scenario, Operations graph) {
  const std::size_t start = random.below(graph.size());
  for (std::size_t later = 0; later < graph.size(); ++later) {
    const std::size_t index = (start + later) % graph.size();
    Operation& node = graph[index];
    if (!node.key || node.place.group) continue;
    const bool is_read =
        std::ranges::any_of(graph, [&](const Operation& other) { return reads(other, node.id); });
    if ((is_read || random.one_in(2)) && change_terms(random, scenario, node)) break;
    if (is_read) continue;
    change_op_or_type(random, scenario, graph, index);
    break;
  }
  return graph;
}

Operations tangled(Random& random, Operations graph) {
  Operations reordered;
  std::optional<std::size_t> latest;
  while (!graph.empty()) {
    const auto node = graph.begin() + random.between(0, std::ssize(graph) - 1);
    if (std::any_of(graph.begin(), node,
                    [&](const Operation& other) { return reads(*node, other.id); }))
      continue;
    node->after.clear();
    if (node->key || is_state(node->op)) {
      if (latest && !random.one_in(4)) node->after.push_back(*latest);
      latest = node->id;
    }
    reordered.push_back(std::move(*node));
    graph.erase(node);
  }
  return reordered;
}

Operations with_borrowed_variable(Random& random, const Scenario& scenario, Operations graph) {
  const std::size_t variable = random.below(scenario.variables.size());
  const std::size_t id = unused_id(graph);
  for (Operation& node : graph) {
    if (node.key && random.one_in(2)) node.after.push_back(id);
  }
  graph.insert(graph.begin(), {.id = id,
                               .op = Op::read,
                               .place = scenario.variables[variable].place,
                               .type = scenario.variables[variable].type,
                               .is_output = true,
                               .variable = variable});
  return graph;
}

Operations with_timeouts(Random& random, Operations graph) {
  for (Operation& node : graph) {
    if (node.key && random.one_in(2))
      node.timeout = Microseconds(random.between(1, random.pick({30, 1000})));
  }
  return graph;
}

Operations restoration(const Scenario& scenario) {
  Operations graph;
  for (std::size_t variable = 0; variable < scenario.variables.size(); ++variable) {
    const auto& [place, type] = scenario.variables[variable];
    const std::size_t id = graph.size();
    graph.push_back(payload_node(scenario, id, place, type));
    graph.push_back({.id = id + 1,
                     .op = Op::assign,
                     .place = place,
                     .inputs = {{id}},
                     .type = type,
                     .variable = variable});
  }
  return graph;
}

}  // namespace rondo::stress
