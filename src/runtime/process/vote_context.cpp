#include "runtime/process/vote_context.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>
#include <unordered_map>

#include "core/digest.hpp"
#include "core/hash.hpp"
#include "core/trigger.hpp"
#include "graph/replication.hpp"
#include "op/rules.hpp"
#include "runtime/device/variable_table.hpp"

namespace rondo {
namespace {

std::uint64_t digest_of_body(const GraphData& body);

template <class T>
std::uint64_t digest_of_attribute(const T& value) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return value ? digest_of(value) : 0;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return hash_text(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<std::uint64_t>(value);
  } else if constexpr (std::is_same_v<T, Device>) {
    return static_cast<std::uint64_t>(value.index) * 2 + (value.kind == DeviceKind::gpu);
  } else if constexpr (std::is_same_v<T, Group>) {
    return mix(hash_text(value.name()), digest_of_attribute(value.devices()));
  } else if constexpr (std::is_same_v<T, Variable>) {
    const VariableOptions& options = value.options();
    std::uint64_t hash = mix(hash_text(options.name), static_cast<std::uint64_t>(options.copies));
    for (const Shape& shape : options.shapes)
      hash = mix(hash, digest_of(TensorType{options.dtype, shape}));
    return hash;
  } else if constexpr (std::is_same_v<T, Graph>) {
    return digest_of_body(*GraphData::of(value));
  } else if constexpr (std::ranges::range<T>) {
    std::uint64_t hash = 0;
    for (const auto& each : value) hash = mix(hash, digest_of_attribute(each));
    return hash;
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

std::uint64_t structure_of(const Node& node) {
  std::uint64_t hash = mix(hash_text(node.name), hash_text(node.op->name));
  hash = mix(hash, digest_of_attribute(node.placement.devices()));
  if (node.variable) hash = mix(hash, hash_text(node.variable->options().name));
  if (node.has_key()) hash = mix(hash, hash_text(*node.call->key));
  for (const auto* values : {&node.inputs, &node.after}) {
    for (const ValueRef& value : *values) {
      hash = mix(mix(hash, value.node), value.result);
      if (value.component) hash = mix(hash, digest_of_attribute(*value.component));
    }
  }
  return hash;
}

// Each process may feed a batch of its own size, and wait as long as it likes. The digests are
// added, since attributes may come in any order.
std::uint64_t content_of(const Node& node) {
  auto hash = static_cast<std::uint64_t>(node.op->version);
  for (const auto& [name, attribute] : node.attributes) {
    if (has_role(*node.op, AttributeRole::local, name)) continue;
    hash += mix(hash_text(name),
                std::visit([](const auto& each) { return digest_of_attribute(each); }, attribute));
  }
  return hash;
}

std::uint64_t digest_of_body(const GraphData& body) {
  std::uint64_t hash = 0;
  for (const Node& node : body.nodes) hash = mix(mix(hash, structure_of(node)), content_of(node));
  for (const ValueRef& output : body.outputs) hash = mix(mix(hash, output.node), output.result);
  return hash;
}

// 0 unless every process is taken to start it with the same value.
std::uint64_t first_digest_of(const Variable& variable, const Spread& spread) {
  const VariableOptions& options = variable.options();
  const bool is_shared = spread.processes_of(options.placement.devices()).size() > 1;
  return is_shared && !options.values.empty() && starts_replicated(variable)
             ? digest_of(options.values[0])
             : 0;
}

}  // namespace

void CallOutline::span(Processes spanned) {
  processes = std::move(spanned);
  process_hash = digest_of_attribute(processes) | 1;
}

CallOutline outline_of(const GraphData& graph, const Spread& spread, VariableTable& variables) {
  CallOutline outline{.structure = hash_text(graph.name)};
  std::vector<bool> has_node(spread.processes());
  std::unordered_map<const VariableOptions*, std::size_t> places;
  for (const Node& node : graph.nodes) {
    for (const Device device : node.placement.devices()) has_node[spread.process_of(device)] = true;
    outline.structure = mix(outline.structure, structure_of(node));
    if (!node.variable) continue;
    const VariableAccess access = node.op->variable_access;
    const auto [place, is_new] = places.try_emplace(&node.variable->options(), places.size());
    if (is_new) {
      outline.variables.push_back({.variable = &*node.variable,
                                   .record = &variables.record_of(*node.variable),
                                   .is_read = access != VariableAccess::replaces});
    }
    if (access != VariableAccess::reads) outline.variables[place->second].is_written = true;
  }
  Processes found = spread.everyone();
  std::erase_if(found, [&](std::uint32_t process) { return !has_node[process]; });
  outline.span(std::move(found));
  if (outline.processes.size() == 1) return outline;
  outline.content = outline.structure;
  for (const Node& node : graph.nodes) outline.content = mix(outline.content, content_of(node));
  return outline;
}

std::string_view Stamp::difference_from(const Stamp& other) const noexcept {
  if (!progress.fits(other.progress)) {
    return "are out of step, since a call threw in one of them, which may then have skipped "
           "others; call Runtime::agree in every process to go on";
  }
  if (callback != other.callback) {
    return "make it from different callbacks, coroutines or tasks; chain those that race, or give "
           "each a graph or a key of its own, and after a callback or an error that only some "
           "processes have had, call Runtime::agree in all";
  }
  if (content != other.content) {
    return "differ in its ops, attributes or constants; give them the same, and feed what is each "
           "one's own";
  }
  if (inputs != other.inputs)
    return "give it the results of different calls; make the same calls, in one order";
  if (first_values != other.first_values) {
    return "differ in the first value of a variable; give them the same, or declare it per_rank, "
           "or give it its value with Assign";
  }
  if (premises != other.premises) {
    return "update a replicated variable from numbers or feeds that differ; give them the same, or "
           "pass them through AllReduce or Broadcast";
  }
  return {};
}

VoteContext next_vote_context(Callers& callers, const Spread& spread, const CallOutline& call,
                              std::uint64_t scope, bool is_ordered) {
  const NumberedCall numbered = callers.next(scope, call.process_hash);
  VoteContext vote_context{
      numbered.topic,
      call.processes,
      numbered.thread,
      numbered.agreements,
      {.content = call.content, .progress = numbered.progress, .callback = running_callback()}};
  for (const CallOutline::State& state : call.variables) {
    VariableRecord& record = *state.record;
    if (state.is_read && record.assignments.load(std::memory_order_relaxed) == 0) {
      if (!record.first_digest) record.first_digest = first_digest_of(*state.variable, spread);
      if (*record.first_digest != 0)
        vote_context.stamp.first_values =
            mix(vote_context.stamp.first_values, *record.first_digest);
    }
    if (!is_ordered && !record.is_replicated.load(std::memory_order_relaxed)) continue;
    // Runs that take their turns in different orders would read different values, or wait for each
    // other for ever. With this count in their topics they never meet, which is reported.
    VariableRecord::SharedWrites& writes = record.shared_writes[call.process_hash];
    if (writes.thread == numbered.thread && writes.agreements != numbered.agreements) writes = {};
    vote_context.topic.scope = mix(vote_context.topic.scope, writes.count);
    if (state.is_written) writes = {writes.count + 1, numbered.thread, numbered.agreements};
  }
  return vote_context;
}

}  // namespace rondo
