// Putting a rehearsal's deadlock into words.

#include <fmt/core.h>

#include <map>
#include <set>

#include "graph/rehearsal.hpp"

namespace rondo {

class Rehearsal::Explanation {
 public:
  explicit Explanation(const Rehearsal& rehearsal)
      : rehearsal_(rehearsal), causes_(rehearsal.vertices_.size()) {
    // Edges lead to later vertices, so one pass carries each cause to all that it holds up.
    for (std::size_t vertex = 0; vertex < causes_.size(); ++vertex) {
      const Vertex& state = rehearsal.vertices_[vertex];
      if (rehearsal.is_stuck(vertex)) {
        causes_[vertex] = vertex;
        if (state.use) stuck_uses_.push_back(vertex);
      }
      if (!causes_[vertex]) continue;
      for (const std::size_t successor : rehearsal.successors(vertex)) {
        auto& cause = causes_[rehearsal.firsts_[state.run] + successor];
        if (!cause) cause = causes_[vertex];
      }
    }
    for (const std::size_t vertex : stuck_uses_) {
      device_waits_.try_emplace(instance_of(vertex).meeting->device(use_of(vertex).participant),
                                vertex);
      run_waits_.try_emplace(rehearsal.vertices_[vertex].run, vertex);
    }
  }

  [[nodiscard]] std::string text() const {
    constexpr std::size_t most_keys = 200;
    std::string message = describe(node_of(stuck_uses_.at(0))) + ": it would wait for ever";
    std::set<std::uint64_t> channels;
    for (const std::size_t vertex : stuck_uses_) {
      if (channels.insert(instance_of(vertex).name.channel).second &&
          channels.size() <= most_keys) {
        message += "\n  " + describe_wait(vertex);
      }
    }
    if (channels.size() > most_keys)
      message += fmt::format("\n  and {} more keys", channels.size() - most_keys);
    return message;
  }

 private:
  [[nodiscard]] const GraphData& graph_of(std::size_t vertex) const {
    return *rehearsal_.runs_[rehearsal_.vertices_[vertex].run].graph;
  }
  [[nodiscard]] const WaitGraph::Use& use_of(std::size_t vertex) const {
    return graph_of(vertex).waits.uses[*rehearsal_.vertices_[vertex].use];
  }
  [[nodiscard]] const Node& node_of(std::size_t vertex) const {
    return graph_of(vertex).nodes[use_of(vertex).node];
  }
  [[nodiscard]] const Instance& instance_of(std::size_t vertex) const {
    return rehearsal_.instances_[rehearsal_.vertices_[vertex].instance];
  }

  [[nodiscard]] std::string describe_cause(std::size_t vertex) const {
    if (const VariableOptions* variable = rehearsal_.vertices_[vertex].variable) {
      return fmt::format("an earlier run to finish with variable \"{}\"", variable->name);
    }
    return to_string(*instance_of(vertex).meeting);
  }

  [[nodiscard]] std::string why_empty(const Instance& instance,
                                      const MissingParticipant& empty) const {
    if (empty.comes_after) {
      const std::size_t wait = run_waits_.at(*empty.comes_after);
      return &instance_of(wait) != &instance ? "waiting for " + describe_cause(wait)
                                             : "and comes only in a run after this one";
    }
    const auto wait = device_waits_.find(instance.meeting->device(empty.participant));
    const bool waits_elsewhere =
        wait != device_waits_.end() && &instance_of(wait->second) != &instance;
    return waits_elsewhere ? "waiting for " + describe_cause(wait->second)
                           : "with nothing running that will come";
  }

  [[nodiscard]] std::string describe_wait(std::size_t stuck) const {
    const Instance& instance = instance_of(stuck);
    const Meeting& meeting = *instance.meeting;
    std::vector<std::size_t> there;
    std::map<std::string, std::vector<std::size_t>> missing;
    for (std::size_t participant = 0; participant < instance.vertices.size(); ++participant) {
      const auto vertex = instance.vertices[participant];
      if (!vertex) continue;
      if (rehearsal_.waits_.ends(rehearsal_.vertices_[*vertex].reached)) {
        there.push_back(participant);
      } else {
        missing["waiting for " + describe_cause(*causes_[*vertex])].push_back(participant);
      }
    }
    for (const MissingParticipant& empty : instance.missing_participants) {
      if (!empty.comes_after || !rehearsal_.ends(*empty.comes_after))
        missing[why_empty(instance, empty)].push_back(empty.participant);
    }

    const Node& node = node_of(stuck);
    std::string line =
        fmt::format("{}, use {}: {} there ({}", to_string(meeting), instance.name.number + 1,
                    devices_are(meeting, there), describe(node));
    if (node.call->kind == CollectiveKind::send)
      line += fmt::format(", at its capacity of {}", node.call->capacity);
    line += ')';
    for (const auto& [reason, participants] : missing) {
      line += fmt::format("; {} missing, {}", devices_are(meeting, participants), reason);
    }
    return line;
  }

  const Rehearsal& rehearsal_;
  /// For each vertex that never ends, a stuck one that it waits for, or itself.
  std::vector<std::optional<std::size_t>> causes_;
  std::vector<std::size_t> stuck_uses_;
  std::map<Device, std::size_t> device_waits_;
  std::map<std::size_t, std::size_t> run_waits_;
};

Status Rehearsal::verdict() const { return {Code::deadlock, Explanation(*this).text()}; }

}  // namespace rondo
