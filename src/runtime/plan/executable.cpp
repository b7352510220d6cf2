#include "runtime/plan/executable.hpp"

#include "core/fail.hpp"
#include "graph/inference.hpp"
#include "graph/placement.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

void check_pass(const GraphData& given, const GraphData& made, std::size_t number) {
  const auto is_same_output = [&](const ValueRef& one, const ValueRef& other) {
    const TensorType& wanted = given.types[one.node].of(0)[one.result];
    const TensorType& type = made.types[other.node].of(0)[other.result];
    return placement_of(given, one) == placement_of(made, other) && type.dtype == wanted.dtype &&
           compatible(type.shape, wanted.shape);
  };
  const auto is_same_use = [&](const WaitGraph::Use& one, const WaitGraph::Use& other) {
    return one.participant == other.participant &&
           given.waits.meetings[one.meeting] == made.waits.meetings[other.meeting];
  };
  const char* const changed =
      given.feeds.size() != made.feeds.size()                               ? "Inputs"
      : !std::ranges::equal(given.outputs, made.outputs, is_same_output)    ? "outputs"
      : !std::ranges::equal(given.waits.uses, made.waits.uses, is_same_use) ? "uses of keys"
                                                                            : nullptr;
  if (changed != nullptr) refuse("pass {} has changed the graph's {}", number, changed);
}

Target target_of(Engine& engine, bool has_late_feeds) {
  // A process knows only of its own devices whether a card stands in for a CPU.
  const auto is = [&engine](Device device, DeviceKind kind) {
    if (!engine.devices().rank_of(device)) return false;
    if (engine.spread().processes() == 1)
      return (engine.actor(device).gpu() != nullptr) == (kind == DeviceKind::gpu);
    return device.kind == kind && (kind == DeviceKind::gpu || !engine.cluster().lists_cards());
  };
  return {is, has_late_feeds};
}

// Processes may declare Inputs of different extents, and must still come to the same plan.
Graph with_any_extents(const GraphData& graph) {
  std::vector<TensorType> feeds = feed_types(graph);
  for (auto& [dtype, shape] : feeds) {
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) shape[axis] = unknown_extent;
  }
  return with_feed_types(graph, feeds);
}

Plan compile(Engine& engine, const Graph& graph, const CompilerOptions& options,
             bool has_late_feeds, std::vector<Graph>& rewritten) {
  Graph written = graph;
  for (std::size_t index = 0; options.optimizes && index < options.passes.size(); ++index) {
    written = options.passes[index](written);
    check_pass(*GraphData::of(graph), *GraphData::of(written), index);
  }
  const GraphData& data = *GraphData::of(written);
  const bool hides_extents = engine.spread().processes() > 1 && !data.feeds.empty();
  const Graph optimized = (options.optimizes ? optimize : decompose)(
      hides_extents ? with_any_extents(data) : written, target_of(engine, has_late_feeds));
  for (const Graph& each : {written, optimized}) {
    if (GraphData::of(each) != GraphData::of(graph)) rewritten.push_back(each);
  }
  const auto actor_of = [&](Device device) -> DeviceActor& { return engine.actor(device); };
  // A node that has been dropped is still refused for a device that is not there.
  for (const Node& node : data.nodes) {
    try {
      std::ranges::for_each(node.placement.devices(), actor_of);
    } catch (const Error& error) {
      throw Error(with_context(describe(node), error.status()));
    }
  }
  return make_plan(data, *GraphData::of(optimized), has_late_feeds, actor_of,
                   engine.rendezvous().channels(), engine.variables());
}

}  // namespace

Executable::Executable(Engine& engine, const Graph& graph, const CompilerOptions& options,
                       bool has_late_feeds)
    : tuning(options.tuning), plan(compile(engine, graph, options, has_late_feeds, rewritten)) {
  engine.logger().write(LogLevel::debug, "planned graph \"{}\": {} nodes as {} jobs", graph.name(),
                        graph.size(), plan.jobs.size());
}

Executable::~Executable() = default;

}  // namespace rondo
