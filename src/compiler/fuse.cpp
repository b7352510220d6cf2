// From the last node back, a node joins the *group* that has all its readers. So a group runs where
// its last node did, waits for no more than that one, and hides values that nobody else wants.
//
// A run passes on all the variables that it writes together. So a write may join a later write, and
// groups that end in unread writes may join each other: that makes one pass of an optimiser's step.
//
// A group that may run on a GPU must be one launch there, after its product. So it grows only by
// nodes that a chain has steps for, and only while the chain's registers suffice.

#include <map>
#include <set>

#include "compiler/fused_op.hpp"
#include "compiler/passes.hpp"
#include "compiler/rewriter.hpp"
#include "compiler/wait_sets.hpp"
#include "core/buffer.hpp"
#include "graph/inference.hpp"
#include "op/hooks.hpp"

namespace rondo {
namespace {

// A group keeps all its inputs until it runs, where its parts would have freed them one by one.
constexpr std::size_t most_kept_inputs = 3;
constexpr std::size_t least_kept_bytes = std::size_t{64} << 10;

enum class PartKind { none, loop, read, write, product, reduction };

struct FusedGroup {
  std::vector<std::size_t> parts;
  std::vector<const VariableOptions*> written;
  /// The large values that are computed outside it for its parts.
  std::set<std::size_t> kept;
  /// The node whose shape its loops run over.
  ValueRef shape;
  bool has_product = false;
  bool has_reduction = false;
  bool ends_unread = false;
};

// The node names old values, and has no op yet.
Node joined_node(const GraphData& graph, std::span<const std::size_t> parts) {
  const Node& last = graph.nodes[parts.back()];
  Node node{.origin = last.origin, .placement = last.placement};
  const auto part_of = [&](const ValueRef& value) { return std::ranges::find(parts, value.node); };
  for (const std::size_t index : parts) {
    if (hooks_of(*graph.nodes[index].op).product) node.inputs = graph.nodes[index].inputs;
  }
  const auto factors = std::ssize(node.inputs);
  const auto input_of = [&](const ValueRef& value) {
    return std::find(node.inputs.begin() + factors, node.inputs.end(), value);
  };
  const auto fusion = std::make_shared<Fusion>();
  for (const std::size_t index : parts) {
    const Node& part = fusion->parts.emplace_back(graph.nodes[index]);
    if (!part.name.empty()) node.name += (node.name.empty() ? "" : "+") + part.name;
    node.after.insert(node.after.end(), part.after.begin(), part.after.end());
    for (const ValueRef& input : part.inputs) {
      if (!hooks_of(*part.op).product && part_of(input) == parts.end() &&
          input_of(input) == node.inputs.end()) {
        node.inputs.push_back(input);
      }
    }
  }
  fusion->inputs = node.inputs.size();
  for (Node& part : fusion->parts) {
    std::ptrdiff_t factor = 0;
    for (ValueRef& input : part.inputs) {
      const std::ptrdiff_t place = hooks_of(*part.op).product ? factor++
                                   : part_of(input) == parts.end()
                                       ? input_of(input) - node.inputs.begin()
                                       : std::ssize(node.inputs) + (part_of(input) - parts.begin());
      input = {static_cast<std::size_t>(place)};
    }
  }
  node.fusion = fusion;
  return node;
}

std::optional<GpuChain> chain_of_node(const GraphData& graph, const Node& node,
                                      std::span<const std::size_t> parts) {
  std::vector<bool> are_scalars;
  are_scalars.reserve(node.inputs.size());
  for (const ValueRef& input : node.inputs) {
    are_scalars.push_back(std::ranges::all_of(node.placement.devices(), [&](Device device) {
      const Shape shape = type_read(graph, graph.types, input, device).shape;
      return shape.is_known() && shape.count() == 1;
    }));
  }
  std::vector<DType> dtypes;
  for (const std::size_t part : parts) dtypes.push_back(graph.types[part].of(0)[0].dtype);
  return gpu_chain_of(*node.fusion, are_scalars, dtypes);
}

class Fuser {
 public:
  Fuser(const GraphData& graph, const Target& target)
      : graph_(graph),
        target_(target),
        readers_(readers_of(graph)),
        is_output_(outputs_of(graph)),
        group_of_(graph.nodes.size()) {
    const auto may_never_end = [](const Node& node) {
      return node.call ? node.has_key() : !node.op->is_prompt;
    };
    if (std::ranges::any_of(graph.nodes, may_never_end) &&
        std::ranges::any_of(graph.nodes, &Node::writes_variable)) {
      waits_ = WaitSets::of(graph, target.has_late_feeds);
    }
    // The next op on a variable counts as a reader.
    std::map<const VariableOptions*, std::size_t> latest;
    for (const Node& node : graph.nodes) {
      const std::size_t index = depths_.size();
      std::size_t depth = 0;
      for (const ValueRef& input : node.inputs) depth = std::max(depth, depths_[input.node] + 1);
      depths_.push_back(depth + (node.call ? graph.nodes.size() : 0));
      if (!node.variable) continue;
      const auto [entry, is_first] = latest.try_emplace(&node.variable->options(), index);
      if (!is_first) readers_[std::exchange(entry->second, index)].push_back(index);
    }
  }

  /// By their last nodes.
  std::map<std::size_t, FusedGroup> groups() && {
    for (std::size_t index = graph_.nodes.size(); index-- > 0;) {
      const PartKind kind = kind_of(index);
      if (kind != PartKind::none && !join(index, kind)) begin(index, kind);
    }
    std::erase_if(groups_, [](const auto& entry) { return entry.second.parts.size() == 1; });
    for (auto& [last, group] : groups_) std::ranges::sort(group.parts);
    return std::move(groups_);
  }

 private:
  [[nodiscard]] PartKind kind_of(std::size_t index) const {
    const Node& node = graph_.nodes[index];
    const OpHooks& hooks = hooks_of(*node.op);
    const std::span<const TensorType> types = graph_.types[index].all();
    if (types.empty() || !types[0].shape.has_rank()) return PartKind::none;
    if (!target_.is_on_cpus(node) && !hooks.product && !has_step(node, types[0].dtype))
      return PartKind::none;
    if (hooks.is_elementwise_state && !node.variable->options().is_reshapable)
      return node.writes_variable() ? PartKind::write : PartKind::read;
    if (!(hooks.product || hooks.reduction || node.op->element_loop) || may_fail(graph_, index))
      return PartKind::none;
    return hooks.product     ? PartKind::product
           : hooks.reduction ? PartKind::reduction
                             : PartKind::loop;
  }

  [[nodiscard]] bool has_step(const Node& node, DType dtype) const {
    if (node.inputs.empty()) return has_gpu_step(*node.op, dtype, dtype);
    const ValueRef& last = node.inputs.back();
    return has_gpu_step(*node.op, graph_.types[last.node].of(0)[last.result].dtype, dtype);
  }

  [[nodiscard]] bool fits_gpu_chain(std::size_t index, const std::set<std::size_t>& lasts) const {
    std::vector<std::size_t> parts{index};
    for (const std::size_t last : lasts)
      parts.insert(parts.end(), groups_.at(last).parts.begin(), groups_.at(last).parts.end());
    std::ranges::sort(parts);
    return chain_of_node(graph_, joined_node(graph_, parts), parts).has_value();
  }

  void begin(std::size_t index, PartKind kind) {
    if (kind == PartKind::read || kind == PartKind::product) return;
    const bool reduces = kind == PartKind::reduction;
    groups_[index] = {.shape = reduces ? graph_.nodes[index].inputs[0] : ValueRef{index},
                      .has_reduction = reduces,
                      .ends_unread = kind == PartKind::write && readers_[index].empty()};
    add_part(index, kind, index);
  }

  void add_part(std::size_t index, PartKind kind, std::size_t last) {
    FusedGroup& group = groups_.at(last);
    group.parts.push_back(index);
    group_of_[index] = last;
    group.kept.merge(kept_by(index));
    if (kind == PartKind::write) group.written.push_back(&graph_.nodes[index].variable->options());
    group.has_product = group.has_product || kind == PartKind::product;
  }

  [[nodiscard]] std::set<std::size_t> kept_by(std::size_t index) const {
    std::set<std::size_t> kept;
    for (const ValueRef& input : graph_.nodes[index].inputs) {
      const Node& source = graph_.nodes[input.node];
      const TensorType& type = graph_.types[input.node].of(0)[input.result];
      const auto is_loop = [&](std::size_t node) {
        return bool(graph_.nodes[node].op->element_loop);
      };
      const auto takes_it_in = [&](std::size_t node) {
        return is_loop(node) || graph_.nodes[node].variable;
      };
      if (source.op->is_feed || source.variable ||
          (type.shape.is_known() && checked_bytes(type) < least_kept_bytes) ||
          (is_loop(input.node) && readers_[input.node].size() <= most_fused_parts &&
           std::ranges::all_of(readers_[input.node], takes_it_in))) {
        continue;
      }
      kept.insert(input.node);
    }
    return kept;
  }

  // A run that takes no turns shows each write as it is made, and others may be waiting for that.
  [[nodiscard]] bool holds_back(std::size_t later, std::size_t write) const {
    return waits_ && !WaitSets::is_within(WaitSets::long_waits_of(waits_->needs(later)),
                                          waits_->needs(write));
  }

  // Where an extent is unknown, a smaller value is at worst computed several times over.
  [[nodiscard]] bool has_shape_of(std::size_t index, const FusedGroup& group, bool exactly) const {
    for (std::size_t rank = 0; rank < graph_.nodes[index].placement.size(); ++rank) {
      const Shape& own = graph_.types[index].of(rank)[0].shape;
      const Shape& wanted = graph_.types[group.shape.node].of(rank)[group.shape.result].shape;
      if (exactly ? own != wanted : !wanted.has_rank() || !compatible(own, wanted)) return false;
    }
    return true;
  }

  [[nodiscard]] bool can_be_read_inside(std::size_t index, std::size_t reader) const {
    const Node& node = graph_.nodes[reader];
    const auto is_it = [&](const ValueRef& value) { return value.node == index; };
    const auto is_elsewhere = [&](const ValueRef& value) {
      return is_it(value) && value.component;
    };
    return group_of_[reader] && node.placement == graph_.nodes[index].placement &&
           !hooks_of(*node.op).product && std::ranges::none_of(node.after, is_it) &&
           std::ranges::none_of(node.inputs, is_elsewhere);
  }

  // A product must not wait for what it could have run beside, such as an exchange.
  [[nodiscard]] bool is_last_to_be_ready(std::size_t product, const FusedGroup& group) const {
    return std::ranges::all_of(group.parts, [&](std::size_t part) {
      const Node& node = graph_.nodes[part];
      return node.after.empty() && std::ranges::all_of(node.inputs, [&](const ValueRef& input) {
               return input.node == product || group_of_[input.node] == group_of_[part] ||
                      depths_[input.node] < depths_[product];
             });
    });
  }

  bool join(std::size_t index, PartKind kind) {
    if (kind == PartKind::reduction || (is_output_[index] && kind != PartKind::write)) return false;
    std::set<std::size_t> lasts;
    for (const std::size_t reader : readers_[index]) {
      if (!can_be_read_inside(index, reader)) return false;
      lasts.insert(*group_of_[reader]);
    }
    if (lasts.empty()) return false;
    const FusedGroup& group = groups_.at(*lasts.rbegin());
    const Node& node = graph_.nodes[index];
    std::size_t parts = 1;
    std::size_t writes = kind == PartKind::write ? 1 : 0;
    bool is_written = false;
    std::set<std::size_t> kept =
        kind == PartKind::product ? std::set<std::size_t>() : kept_by(index);
    for (const std::size_t last : lasts) {
      const FusedGroup& each = groups_.at(last);
      if (lasts.size() > 1 && (!each.ends_unread || !has_shape_of(last, group, true))) return false;
      if (lasts.size() > 1 &&
          (holds_back(last, *lasts.rbegin()) || holds_back(*lasts.rbegin(), last)))
        return false;
      kept.insert(each.kept.begin(), each.kept.end());
      parts += each.parts.size();
      writes += each.written.size();
      is_written |=
          node.variable && std::ranges::count(each.written, &node.variable->options()) > 0;
    }
    if (kept.size() > std::max(most_kept_inputs, group.kept.size())) return false;
    if (parts > most_fused_parts || writes > most_fused_variables ||
        !has_shape_of(index, group, node.variable.has_value())) {
      return false;
    }
    if (kind == PartKind::read && !is_written) return false;
    if (kind == PartKind::write &&
        (is_written || group.written.empty() || holds_back(*lasts.rbegin(), index))) {
      return false;
    }
    // A product that failed would leave a variable half written.
    if (kind == PartKind::product && (writes > 0 || group.has_product || group.has_reduction ||
                                      !is_last_to_be_ready(index, group))) {
      return false;
    }
    if (!target_.is_on_cpus(node) && !fits_gpu_chain(index, lasts)) return false;
    for (const std::size_t last : lasts) {
      if (last == *lasts.rbegin()) break;
      const FusedGroup joined = std::move(groups_.extract(last).mapped());
      for (const std::size_t part : joined.parts) add_part(part, kind_of(part), *lasts.rbegin());
    }
    add_part(index, kind, *lasts.rbegin());
    return true;
  }

  const GraphData& graph_;
  const Target& target_;
  std::vector<std::vector<std::size_t>> readers_;
  std::vector<bool> is_output_;
  /// Only if a write could be held up for ever.
  std::optional<WaitSets> waits_;
  /// By node: the longest path to it, on which an exchange outweighs all else.
  std::vector<std::size_t> depths_;
  /// By node: the last of its group.
  std::vector<std::optional<std::size_t>> group_of_;
  std::map<std::size_t, FusedGroup> groups_;
};

// The node names old values.
Node fused_node(const GraphData& graph, std::span<const std::size_t> parts, const Target& target) {
  Node node = joined_node(graph, parts);
  std::vector<TensorType> types;
  types.reserve(node.inputs.size());
  for (const ValueRef& input : node.inputs)
    types.push_back(type_read(graph, graph.types, input, node.placement.devices()[0]));
  node.op = fused_op(node.fusion, types,
                     target.is_on_cpus(node) ? std::nullopt : chain_of_node(graph, node, parts));
  return node;
}

}  // namespace

Graph fuse(const Graph& graph, const Target& target) {
  const GraphData& old = *GraphData::of(graph);
  const std::map<std::size_t, FusedGroup> groups = Fuser(old, target).groups();
  if (groups.empty()) return graph;
  std::vector<bool> is_part(old.nodes.size());
  for (const auto& [last, group] : groups) {
    for (const std::size_t index : group.parts) is_part[index] = true;
  }
  Rewriter rewriter(old);
  for (std::size_t index = 0; index < old.nodes.size(); ++index) {
    if (!is_part[index]) rewriter.keep(index);
    const auto group = groups.find(index);
    if (group == groups.end()) continue;
    ValueRef result = rewriter.add(rewriter.mapped(fused_node(old, group->second.parts, target)));
    for (const std::size_t part : group->second.parts) {
      if (part != index && !old.nodes[part].writes_variable()) continue;
      rewriter.replace(part, {&result, 1});
      ++result.result;
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace rondo
