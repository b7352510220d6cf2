// If, Loop and Scan. What a body reads from the graphs around it becomes further inputs.
#include "onnx/translators/control.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "onnx/translators/families.hpp"

namespace rondo::importing {
namespace {

Graph finish_body(Draft& body, const Terms& outputs) {
  return body.finish(outputs, Group::of_cpus(1), cpu(0));
}

Terms joined(Terms first, std::span<const Term> rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Terms translate_if(Call& call) {
  const Term condition = call.input(0);
  const OnnxGraph& then_graph = call.graph("then_branch");
  const OnnxGraph& else_graph = call.graph("else_branch");
  // Exporters branch on shapes. The branch for other shapes might be refused for these.
  if (condition.dtype() == DType::boolean && condition.scalar())
    return call.translate(*condition.scalar() != 0 ? then_graph : else_graph, call.draft(), {});

  // Both branches take all that either captures, in one order.
  Draft then_body = call.draft().inner();
  const Terms then_outputs = call.translate(then_graph, then_body, {});
  Draft else_body = call.draft().inner();
  for (const Term& captured : then_body.captures()) else_body.adopt(captured);
  const Terms else_outputs = call.translate(else_graph, else_body, {});
  for (const Term& captured : else_body.captures()) then_body.adopt(captured);
  return call.draft().add("If", joined({condition}, then_body.captures()),
                          {{"then_branch", finish_body(then_body, then_outputs)},
                           {"else_branch", finish_body(else_body, else_outputs)}},
                          then_outputs.size());
}

// Makes `shape` take `other` too, and gives whether that has changed it.
bool widen_shape(Shape& shape, const Shape& other) {
  const Shape before = shape;
  if (!other.has_rank() || other.rank() != shape.rank()) shape = Shape::unranked();
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != other[axis]) shape[axis] = unknown_extent;
  }
  return shape != before;
}

// States the number of rows, which is known if the condition always holds.
Term with_row_count(const Term& stacked, const Term& trips) {
  if (!trips.scalar() || !stacked.type().shape.has_rank()) return stacked;
  Integers shape(static_cast<std::size_t>(stacked.rank()), 0);
  shape[0] = std::max<std::int64_t>(integers_in(trips.known())[0], 0);
  return reshape(stacked, shape);
}

// `inputs` are Loop's first ones, and `translate` gives its body's outputs from that's first
// inputs. A carried value keeps the extents that the body leaves as they are, which takes a few
// tries.
Terms add_loop(Draft& outer, const Terms& inputs,
               FunctionRef<Terms(Draft&, const Terms&)> translate) {
  constexpr std::size_t first_carried = 2;
  std::vector<TensorType> types{{DType::i64, {}}, {DType::boolean, {}}};
  for (const Term& carried : std::span(inputs).subspan(first_carried))
    types.push_back(carried.type());
  while (true) {
    Draft body = outer.inner();
    Terms taken;
    for (const TensorType& type : types) taken.push_back(body.input({}, type));
    Terms given = translate(body, taken);
    if (given.size() + 1 < types.size())
      refuse("its body must give each of the {} values that it carries",
             types.size() - first_carried);
    bool has_changed = false;
    for (std::size_t place = first_carried; place < types.size(); ++place)
      has_changed |= widen_shape(types[place].shape, given[place - 1].type().shape);
    if (has_changed) continue;

    const bool never_breaks =
        inputs[1].scalar() == 1 && (given[0] == taken[1] || given[0].scalar() == 1);
    const Graph graph = finish_body(body, given);
    Terms results =
        outer.add("Loop", joined(inputs, body.captures()),
                  {{"body", graph}, {"captured", std::ssize(body.captures())}}, given.size() - 1);
    for (auto place = types.size() - first_carried; never_breaks && place < results.size(); ++place)
      results[place] = with_row_count(results[place], inputs[0]);
    return results;
  }
}

Terms translate_loop(Call& call) {
  Draft& draft = call.draft();
  const OnnxGraph& graph = call.graph("body");
  Terms inputs = call.inputs();
  inputs.resize(std::max<std::size_t>(inputs.size(), 2));
  if (!inputs[0])
    inputs[0] = draft.constant(Tensor::scalar(std::numeric_limits<std::int64_t>::max()));
  // The specification's table would then ignore the body's condition, but ONNX Runtime, against
  // which models are checked, obeys it.
  if (!inputs[1]) inputs[1] = draft.constant(Tensor::scalar(true));
  return add_loop(draft, inputs, [&](Draft& body, const Terms& taken) {
    Terms fed = taken;
    // Some exporters declare the iteration's number and the condition as lists of one.
    for (std::size_t place = 0; place < std::min<std::size_t>(graph.inputs.size(), 2); ++place) {
      if (graph.inputs[place].shape.rank() == 1) fed[place] = reshape(fed[place], {1});
    }
    Terms given = call.translate(graph, body, fed);
    if (given.empty()) refuse("its body must give a condition");
    return given;
  });
}

// One of Scan's lists, which has an entry for each scanned input or for each scanned output.
Integers one_each(Call& call, std::string_view name, std::size_t count) {
  const auto* const given = call.find<Integers>(name);
  if (given != nullptr && given->size() != count)
    refuse("attribute \"{}\" has {} entries, but needs {}", name, given->size(), count);
  return given != nullptr ? *given : Integers(count);
}

Terms translate_scan(Call& call) {
  const OnnxGraph& graph = call.graph("body");
  Terms states = call.inputs();
  const std::int64_t scanned = call.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(states))
    refuse("num_scan_inputs is {}, but it has {} inputs", scanned, states.size());
  Terms sequences(states.end() - scanned, states.end());
  states.resize(states.size() - sequences.size());
  const Integers input_axes = one_each(call, "scan_input_axes", sequences.size());
  const Integers input_directions = one_each(call, "scan_input_directions", sequences.size());
  for (std::size_t place = 0; place < sequences.size(); ++place) {
    sequences[place] = move_axis(sequences[place], input_axes[place], 0);
    if (input_directions[place] != 0) sequences[place] = reversed(sequences[place]);
  }

  Terms results = scan(sequences, states, [&](Draft& body, const Terms& rows, const Terms& taken) {
    return call.translate(graph, body, joined(taken, rows));
  });
  const std::span stacked = std::span(results).subspan(states.size());
  const Integers axes = one_each(call, "scan_output_axes", stacked.size());
  const Integers directions = one_each(call, "scan_output_directions", stacked.size());
  for (std::size_t place = 0; place < stacked.size(); ++place) {
    if (directions[place] != 0) stacked[place] = reversed(stacked[place]);
    if (axes[place] != 0) stacked[place] = move_axis(stacked[place], 0, axes[place]);
  }
  return results;
}

void check_same_length(const Term& length, const Term& sequence) {
  const char* const problem = "its scanned inputs differ in length";
  const Term is_same = equal(length, extent_of(sequence, 0));
  if (is_same.scalar() == 0) refuse("{}", problem);
  if (!is_same.known()) apply_op("Assert", {is_same}, {{"message", std::string(problem)}});
}

}  // namespace

Terms scan(const Terms& sequences, const Terms& states, ScanStep step) {
  Draft& draft = sequences[0].draft();
  const Term length = extent_of(sequences[0], 0);
  for (const Term& other : std::span(sequences).subspan(1)) check_same_length(length, other);
  const Terms inputs = joined({length, draft.constant(Tensor::scalar(true))}, states);
  return add_loop(draft, inputs, [&](Draft& body, const Terms& taken) {
    Terms rows;
    for (const Term& sequence : sequences) rows.push_back(gather(sequence, taken[0], 0));
    return joined({taken[1]}, step(body, rows, {taken.begin() + 2, taken.end()}));
  });
}

Term reversed(const Term& x) {
  const Integers last{-1};
  return apply_op("Slice", {x},
                  {{"starts", last},
                   {"ends", Integers{std::numeric_limits<std::int64_t>::min()}},
                   {"steps", last}});
}

void add_control_translators(Translators& all) {
  all["If"] = {translate_if};
  all["Loop"] = {translate_loop};
  // Before that, its inputs had a batch axis.
  all["Scan"] = {translate_scan, 9};
}

}  // namespace rondo::importing
