#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <utility>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "graph/inference.hpp"
#include "graph/placement.hpp"
#include "op/hooks.hpp"
#include "op/rules.hpp"
#include "runtime/plan/plan.hpp"

namespace rondo {
namespace {

template <class Container>
Index count_of(const Container& container) {
  return static_cast<Index>(container.size());
}

class Planner {
 public:
  Planner(const GraphData& written, const GraphData& graph,
          FunctionRef<DeviceActor&(Device)> actor_of, ChannelTable& channels,
          VariableTable& variables)
      : graph_(graph), actor_of_(actor_of), spread_(channels.spread()), variables_(variables) {
    plan_.written = &written;
    plan_.graph = &graph;
    plan_.is_open_ended = !written.waits.uses.empty();
    for (const Meeting& meeting : written.waits.meetings) {
      // A partner that this runtime lacks could never come.
      for (std::size_t participant = 0; participant < meeting.participants(); ++participant)
        actor_of(meeting.device(participant));
      channels_.push_back(channels.channel_for(meeting));
    }
  }

  Plan build(bool has_late_feeds) && {
    for (const Node& node : graph_.nodes) {
      try {
        add_node(node);
      } catch (...) {
        throw Error(with_context(describe(parts_of(node).back()), caught_status()));
      }
    }
    for (const ValueRef& output : graph_.outputs) add_output(output);
    drain_gpus();
    if (spread_.processes() > 1) plan_.outline = outline_of(*plan_.written, spread_, variables_);
    link_jobs(has_late_feeds);
    return std::move(plan_);
  }

 private:
  // What one member of a node reads and waits for.
  struct Needs {
    std::vector<Index> slots;
    std::vector<Index> jobs;
  };

  void add_node(const Node& node) {
    // Transfers and joins come first, so that the node's own jobs lie together.
    const auto devices = node.placement.devices();
    std::vector<Needs> needs;
    needs.reserve(devices.size());
    while (needs.size() < devices.size()) needs.push_back(needs_of(node, needs.size()));

    const Stretch jobs{count_of(plan_.jobs), count_of(devices)};
    node_kernels_.clear();
    may_fail_.push_back(may_fail(graph_, first_jobs_.size()));
    for (Index rank = 0; rank < jobs.count; ++rank) add_member(node, rank, needs[rank]);
    for (const Node& part : parts_of(node)) {
      if (!part.variable) continue;
      // Every process numbers the variables alike.
      VariableUse& use = plan_.variable_uses[variable_use(*part.variable)];
      if (part.writes_variable()) use.writers.push_back(jobs);
      if (part.op->variable_access == VariableAccess::replaces) ++use.assignments;
      if (hooks_of(*part.op).writes_part) use.record->is_written_in_parts = true;
    }
    plan_.has_group = plan_.has_group || node.placement.group() != nullptr;
    feeds_ += static_cast<Index>(node.feed_count());
    first_jobs_.push_back(jobs.first);
    plan_.name_hashes.push_back(stream_of(node));
    plan_.labels.push_back(node.call ? describe(node) : "");
  }

  // Namesakes, such as nodes with no name, must not draw the same random numbers.
  std::uint64_t stream_of(const Node& node) {
    const std::uint64_t name = hash_text(node.name);
    const std::uint64_t earlier = namesakes_[mix(name, hash_text(node.op->name))]++;
    return earlier == 0 ? name : mix(name, earlier);
  }

  Needs needs_of(const Node& node, std::size_t member) {
    const Device device = node.placement.devices()[member];
    Needs needs;
    for (const ValueRef& input : node.inputs_of(member)) {
      // The host reads an all-to-all's lengths, what stands for an attribute, and conditions.
      const bool is_for_host = needs.slots.size() >= (node.call ? 1 : node.op->max_inputs) ||
                               needs.slots.size() < hooks_of(*node.op).host_inputs;
      Index slot = slot_of(input, device);
      const Job& producer = plan_.jobs[producers_[slot]];
      if (!is_for_host || producer.device->process() != actor_of_(device).process())
        slot = slot_on(device, slot);
      if (is_for_host) slot = slot_on_host(slot, 0);
      needs.slots.push_back(slot);
      needs.jobs.push_back(producers_[slot]);
    }
    for (const ValueRef& earlier : node.after) {
      const auto rank = component_for(graph_, earlier, device);
      const Index job =
          rank ? first_jobs_[earlier.node] + static_cast<Index>(*rank) : join_of(earlier.node);
      const bool is_in_stream = !node.task && plan_.jobs[job].device == &actor_of_(device);
      needs.jobs.push_back(is_in_stream ? job : news_of(job, actor_of_(device)));
    }
    return needs;
  }

  void add_member(const Node& node, Index rank, const Needs& needs) {
    const Device device = node.placement.devices()[rank];
    const Index node_index = count_of(first_jobs_);
    Job job{.device = &actor_of_(device), .node = node_index, .rank = rank};
    if (node.op->is_feed) {
      job.kind = Job::Kind::feed;
      job.detail = feeds_ + (node.feed_count() > 1 ? rank : 0);
      job.pauses = job.is_on_gpu();
    } else if (node.task) {
      job.kind = Job::Kind::task;
      job.task = &node.task;
      job.is_hosts = true;
    } else if (node.call) {
      job.kind = Job::Kind::collective;
      job.detail = count_of(plan_.collectives);
      job.pauses = true;
      plan_.collectives.push_back(collective_of(node, rank));
    } else {
      job.is_hosts = job.pauses = !node.op->is_prompt;
      plan_.is_open_ended = plan_.is_open_ended || job.is_hosts;
      job.is_built_in =
          job.is_on_gpu() &&
          (node.fusion || std::ranges::count(OpRegistry::builtin().ops(), node.op) > 0);
      if (job.device->is_local()) choose_kernel(job, node);
      if (job.device->is_local()) place_bodies(job, node);
      const bool has_word = may_fail_.back() && (!node.variable || node.writes_variable());
      job.detail = job.is_on_gpu() && has_word ? plan_.error_words++ : Job::no_word;
    }
    job.writes_variable = std::ranges::any_of(parts_of(node), &Node::writes_variable);
    job.awaits_checks = job.is_on_gpu() && (job.writes_variable || node.call);
    job.may_go_unchecked = job.awaits_checks && (node.call ? stays_on_gpus(node) : job.is_built_in);
    // A body that is fed bad data might fail in another way first.
    if (job.is_on_gpu() && job.bodies.count > 0) job.awaits_checks = true;
    std::vector<Slot> results;
    while (results.size() < graph_.types[node_index].result_count())
      results.push_back({node_index, rank, count_of(results)});
    const Index added = add_job(job, needs, results);
    if (job.device->is_local()) order_on_variables(added, node);
  }

  [[nodiscard]] bool stays_on_gpus(const Node& node) const {
    const auto is_gpu = [&](Device device) { return actor_of_(device).gpu() != nullptr; };
    return !node.has_key() && std::ranges::all_of(node.placement.devices(), is_gpu);
  }

  CollectiveJob collective_of(const Node& node, Index rank) {
    const Index job = count_of(plan_.jobs);
    if (node.has_key()) {
      const WaitGraph::Use& use = plan_.written->waits.uses[key_uses_++];
      return {job, &channels_[use.meeting]->meeting, channels_[use.meeting], use.participant,
              &*node.call};
    }
    if (rank == 0) add_private_meeting({.key = node.name, .group = *node.placement.group()});
    return private_collective(rank, *node.call);
  }

  void add_private_meeting(Meeting meeting) {
    private_span_ = Span::of(plan_.private_meetings.emplace_back(std::move(meeting)), spread_);
  }

  // For the next job, at the latest private meeting.
  CollectiveJob private_collective(std::size_t participant, const CollectiveCall& call) {
    return {.job = count_of(plan_.jobs),
            .meeting = &plan_.private_meetings.back(),
            .participant = participant,
            .call = &call,
            .number = plan_.private_meetings.size(),
            .span = private_span_};
  }

  // A private send, which has those needs, and its receive, whose job it gives. Every process makes
  // the same ones in the same order.
  Index add_crossing(const Needs& needs, DeviceActor& to, Slot value) {
    static const CollectiveCall sending{.kind = CollectiveKind::send};
    static const CollectiveCall receiving{.kind = CollectiveKind::receive};
    DeviceActor& from = *plan_.jobs[needs.jobs[0]].device;
    const Index node = plan_.jobs[needs.jobs[0]].node;
    const Node& source = parts_of(graph_.nodes[node]).back();
    plan_.labels[node] = describe(source);
    add_private_meeting({.key = source.name, .from = from.device(), .to = to.device()});
    const auto end_at = [&](DeviceActor& device, std::size_t participant,
                            const CollectiveCall& call) {
      plan_.collectives.push_back(private_collective(participant, call));
      return Job{.kind = Job::Kind::collective,
                 .awaits_checks = device.gpu() != nullptr,
                 .pauses = true,
                 .device = &device,
                 .node = node,
                 .detail = count_of(plan_.collectives) - 1};
    };
    add_job(end_at(from, Meeting::sender, sending), needs, {});
    return add_job(end_at(to, Meeting::receiver, receiving), {}, {&value, 1});
  }

  // A job in the process of `listener` that ends when that job's work has run.
  Index news_of(Index job, DeviceActor& listener) {
    if (plan_.jobs[job].device->process() == listener.process()) return end_of(job);
    const auto [entry, is_new] = news_.try_emplace({job, listener.process()});
    if (is_new) entry->second = add_crossing({.jobs = {end_of(job)}}, listener, {});
    return entry->second;
  }

  void choose_kernel(Job& job, const Node& node) {
    const MemberInference member(graph_, graph_.types, node, job.rank);
    const KernelEntry& entry =
        find_kernel(*node.op, job.is_on_gpu() ? DeviceKind::gpu : DeviceKind::cpu,
                    kernel_dtype(*node.op, member.inputs, graph_.types[job.node].of(job.rank)));
    job.kernel_entry = &entry;
    if (node.operand_count() > 0) return;
    const Kernel*& kernel = node_kernels_[&entry];
    if (kernel == nullptr) kernel = &plan_.kernels.emplace_back(entry.make(node.attributes));
    job.kernel = kernel;
  }

  void place_bodies(Job& job, const Node& node) {
    job.bodies.first = count_of(plan_.bodies);
    for (const NamedBody& body : bodies_of(node)) {
      plan_.bodies.push_back({body.attribute, placed_on(body.graph, job.device->device())});
      ++job.bodies.count;
    }
  }

  Index add_job(Job job, const Needs& needs, std::span<const Slot> results) {
    const Index index = count_of(plan_.jobs);
    if (plan_.input_slots.size() + edges_.size() + plan_.slots.size() > 16 * max_placed_nodes) {
      fail(Code::resource_exhausted, "the graph has too many inputs and results to plan");
    }
    job.inputs = {count_of(plan_.input_slots), count_of(needs.slots)};
    for (const Index slot : needs.slots) {
      plan_.input_slots.push_back(slot);
      ++plan_.slots[slot].readers;
    }
    job.results = {count_of(plan_.slots), count_of(results)};
    for (Slot result : results) {
      result.readers = 0;
      plan_.slots.push_back(result);
      producers_.push_back(index);
    }
    for (const Index earlier : needs.jobs) edges_.emplace_back(earlier, index);
    plan_.jobs.push_back(job);
    return index;
  }

  Index slot_of(const ValueRef& value, Device device) const {
    const Job& job = plan_.jobs[first_jobs_[value.node] + component_read(graph_, value, device)];
    return job.results.first + static_cast<Index>(value.result);
  }

  // A value moves to a device once, however many nodes read it there.
  Index slot_on(Device device, Index slot) {
    DeviceActor* const actor = &actor_of_(device);
    const Index producer = producers_[slot];
    if (plan_.jobs[producer].device == actor) return slot;
    if (plan_.jobs[producer].device->process() != actor->process()) {
      // The value goes to each process once, and on from there.
      const auto [arrival, is_first] = arrivals_.try_emplace({slot, actor->process()});
      if (is_first) {
        const Index received = add_crossing({{slot}, {producer}}, *actor, plan_.slots[slot]);
        arrival->second = plan_.jobs[received].results.first;
      }
      return slot_on(device, arrival->second);
    }
    const auto [entry, is_new] = transfers_.try_emplace({slot, actor}, count_of(plan_.slots));
    if (is_new) {
      const bool is_from_gpu = plan_.jobs[producer].is_on_gpu();
      add_job({.kind = Job::Kind::transfer,
               .awaits_checks = is_from_gpu,
               .may_go_unchecked = actor->gpu() != nullptr,
               .pauses = is_from_gpu || actor->gpu() != nullptr,
               .device = actor,
               .node = plan_.jobs[producer].node},
              {{slot}, {producer}}, std::array{plan_.slots[slot]});
    }
    return entry->second;
  }

  // `output` counts from 1, and is 0 for a value that a node reads.
  Index slot_on_host(Index slot, Index output) {
    const Job& producer = plan_.jobs[producers_[slot]];
    if (!producer.is_on_gpu()) return slot;
    add_job({.kind = Job::Kind::fetch,
             .awaits_checks = true,
             .may_go_unchecked = output != 0,
             .pauses = true,
             .device = producer.device,
             .node = producer.node,
             .detail = output},
            {{slot}, {producers_[slot]}}, std::array{plan_.slots[slot]});
    return count_of(plan_.slots) - 1;
  }

  Index add_drain(const Needs& needs, bool is_last) {
    const Job& last = plan_.jobs[needs.jobs.back()];
    return add_job({.kind = Job::Kind::drain,
                    .awaits_checks = true,
                    .may_go_unchecked = is_last,
                    .pauses = true,
                    .device = last.device,
                    .node = last.node,
                    .detail = is_last ? 1U : 0U},
                   needs, {});
  }

  // A job on a GPU ends when its work is queued. This one ends when that has run.
  Index end_of(Index job) {
    if (!plan_.jobs[job].is_on_gpu() || plan_.jobs[job].kind == Job::Kind::join) return job;
    const auto [entry, is_new] = drains_.try_emplace(job, count_of(plan_.jobs));
    if (is_new) add_drain({.jobs = {job}}, false);
    return entry->second;
  }

  // A run that has ended has no work left on a card, unless it is an eager call's.
  void drain_gpus() {
    std::map<Device, Needs> by_device;
    for (Index index = 0; index < plan_.jobs.size(); ++index) {
      const Job& job = plan_.jobs[index];
      if (job.is_on_gpu()) by_device[job.device->device()].jobs.push_back(index);
    }
    for (const auto& [device, needs] : by_device) add_drain(needs, true);
  }

  // One job between two groups keeps the edges linear in their sizes.
  Index join_of(std::size_t node) {
    const auto [entry, is_new] = joins_.try_emplace(node);
    if (is_new) {
      Needs needs;
      for (Index rank = 0; rank < graph_.nodes[node].placement.size(); ++rank)
        needs.jobs.push_back(
            news_of(first_jobs_[node] + rank, *plan_.jobs[first_jobs_[node]].device));
      entry->second = add_job({.kind = Job::Kind::join,
                               .device = plan_.jobs[first_jobs_[node]].device,
                               .node = static_cast<Index>(node)},
                              needs, {});
    }
    return entry->second;
  }

  Index variable_use(const Variable& variable) {
    const auto [entry, is_new] =
        variable_uses_.try_emplace(&variable.options(), count_of(plan_.variable_uses));
    if (is_new) plan_.variable_uses.push_back({&variable, &variables_.record_of(variable)});
    return entry->second;
  }

  // The first op on a copy waits for the run's turn, and each later one for the one before.
  void order_on_variables(Index index, const Node& node) {
    Job& job = plan_.jobs[index];
    job.state_ops.first = count_of(plan_.state_ops);
    if (job.writes_variable) ++plan_.writes;
    for (const Node& part : parts_of(node)) {
      if (!part.variable) continue;
      VariableCopy* const copy = &job.device->copy_of(*part.variable);
      const auto [entry, is_new] = copy_uses_.try_emplace(copy, count_of(plan_.copy_uses));
      const Index use = entry->second;
      if (is_new) {
        plan_.copy_uses.push_back({copy, index, index, variable_use(*part.variable)});
        plan_.variable_uses[plan_.copy_uses[use].variable].copy_uses.push_back(use);
        partition_of(job).copy_uses.push_back(use);
      } else {
        if (plan_.copy_uses[use].last_job == index) continue;
        edges_.emplace_back(std::exchange(plan_.copy_uses[use].last_job, index), index);
      }
      job.kind = Job::Kind::state;
      ++job.state_ops.count;
      plan_.state_ops.push_back({&part, use});
    }
  }

  Partition& partition_of(const Job& job) {
    const auto [entry, is_new] = partitions_.try_emplace(job.device, plan_.partitions.size());
    if (is_new) plan_.partitions.push_back({.device = job.device});
    return plan_.partitions[entry->second];
  }

  void add_output(const ValueRef& output) {
    auto& components = plan_.outputs.emplace_back();
    const Placement placement = placement_of(graph_, output);
    for (const Device device : placement.devices()) {
      components.emplace_back(slot_on_host(slot_of(output, device), count_of(plan_.outputs)),
                              device);
      plan_.slots[components.back().first].readers = Slot::kept;
    }
  }

  [[nodiscard]] WaitSets::Vertex vertex_of(Index index, bool has_late_feeds) const {
    using enum WaitSets::Wait;
    const Job& job = plan_.jobs[index];
    if (job.kind == Job::Kind::feed) return {has_late_feeds ? short_wait : none, has_late_feeds};
    if (job.kind == Job::Kind::fetch && job.detail != 0) return {};
    if (job.pauses) return {long_wait, true};
    const auto takes_turn = [&](const StateOp& op) {
      return plan_.copy_uses[op.copy_use].first_job == index;
    };
    const bool is_own = job.kind != Job::Kind::transfer && job.kind != Job::Kind::join;
    return {std::ranges::any_of(job.state_ops.of(plan_.state_ops), takes_turn) ? short_wait : none,
            is_own && may_fail_[job.node]};
  }

  void link_jobs(bool has_late_feeds) {
    std::erase_if(edges_, [&](const Edge& edge) {
      return !plan_.jobs[edge.first].device->is_local() ||
             !plan_.jobs[edge.second].device->is_local();
    });
    std::vector<WaitSets::Vertex> vertices(plan_.jobs.size());
    for (Index index = 0; index < plan_.jobs.size(); ++index) {
      Job& job = plan_.jobs[index];
      if (!job.device->is_local()) continue;
      const Partition& partition = partition_of(job);
      job.partition = static_cast<Index>(&partition - plan_.partitions.data());
      vertices[index] = vertex_of(index, has_late_feeds);
      vertices[index].domain = job.partition;
    }
    plan_.waits = WaitSets(std::move(vertices), edges_);
    plan_.edges = std::move(edges_);
  }

  template <class Key, class Value>
  using Map = boost::unordered_flat_map<Key, Value>;

  const GraphData& graph_;
  FunctionRef<DeviceActor&(Device)> actor_of_;
  const Spread& spread_;
  VariableTable& variables_;
  Plan plan_;
  std::shared_ptr<const Span> private_span_;
  Index feeds_ = 0;
  Index key_uses_ = 0;
  /// By meeting in the graph's waits.
  std::vector<std::shared_ptr<Channel>> channels_;
  /// `may_fail_` and `first_jobs_` are by node, and `producers_` by slot.
  std::vector<bool> may_fail_;
  std::vector<Index> first_jobs_;
  std::vector<Index> producers_;
  std::vector<Edge> edges_;
  Map<const KernelEntry*, const Kernel*> node_kernels_;
  Map<std::pair<Index, DeviceActor*>, Index> transfers_;
  Map<std::size_t, Index> joins_;
  Map<Index, Index> drains_;
  /// By slot or job, and by process.
  Map<std::pair<Index, std::uint32_t>, Index> arrivals_;
  Map<std::pair<Index, std::uint32_t>, Index> news_;
  Map<const VariableOptions*, Index> variable_uses_;
  Map<const VariableCopy*, Index> copy_uses_;
  Map<const DeviceActor*, std::size_t> partitions_;
  boost::unordered_flat_map<std::uint64_t, std::uint64_t> namesakes_;
};

}  // namespace

Plan make_plan(const GraphData& written, const GraphData& optimized, bool has_late_feeds,
               FunctionRef<DeviceActor&(Device)> actor_of, ChannelTable& channels,
               VariableTable& variables) {
  return Planner(written, optimized, actor_of, channels, variables).build(has_late_feeds);
}

}  // namespace rondo
