#include "graph/rehearsal.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "core/hash.hpp"

namespace rondo {

std::size_t Rehearsal::NameHash::operator()(const InstanceName& name) const noexcept {
  return mix(name.channel, static_cast<std::uint64_t>(name.number));
}

Rehearsal::Rehearsal(const std::vector<RehearsedRun>& runs, const Surroundings& surroundings)
    : runs_(runs) {
  for (std::size_t run = 0; run < runs.size(); ++run) add_run(run);
  add_turns();
  for (Instance& instance : instances_) {
    if (!surroundings.is_over(instance.name)) add_participants(instance, surroundings);
  }
  waits_.solve();
}

void Rehearsal::add_run(std::size_t run) {
  const GraphData& graph = *runs_[run].graph;
  const std::size_t first = firsts_[run];
  vertices_.resize(first + graph.waits.successors.size(), {.run = run});
  firsts_.push_back(vertices_.size());
  run_ends_.push_back(waits_.add_all_of());
  for (Vertex& vertex : std::span(vertices_).subspan(first)) {
    vertex.reached = waits_.add_all_of();
    vertex.ended = waits_.add_all_of();
    waits_.add_wait(vertex.ended, vertex.reached);
    waits_.add_wait(run_ends_[run], vertex.ended);
  }
  for (std::size_t vertex = first; vertex < vertices_.size(); ++vertex) {
    for (const std::size_t later : successors(vertex))
      waits_.add_wait(vertices_[first + later].reached, vertices_[vertex].ended);
  }

  for (std::size_t index = 0; index < graph.waits.uses.size(); ++index) {
    const WaitGraph::Use& use = graph.waits.uses[index];
    const Meeting& meeting = graph.waits.meetings[use.meeting];
    const InstanceName& name = runs_[run].instances[index];
    const std::size_t place = first + use.vertex;
    Vertex& vertex = vertices_[place];
    vertex.use = index;
    vertex.instance = instance_named(name, meeting);
    instances_[vertex.instance].vertices[use.participant] = place;

    const CollectiveCall& call = *graph.nodes[use.node].call;
    if (call.kind != CollectiveKind::send) {
      waits_.add_wait(vertex.ended, instances_[vertex.instance].met);
    } else if (name.number >= call.capacity) {
      // A sender also goes on once the value that is its capacity behind has been received.
      const std::size_t earlier =
          instance_named({name.channel, name.number - call.capacity}, meeting);
      const std::size_t has_room = waits_.add_any_of();
      waits_.add_wait(has_room, instances_[vertex.instance].met);
      waits_.add_wait(has_room, instances_[earlier].met);
      waits_.add_wait(vertex.ended, has_room);
    }
  }
}

void Rehearsal::add_turns() {
  std::map<std::pair<const VariableOptions*, Device>, std::size_t> last_passed;
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    for (const WaitGraph::Turn& turn : runs_[run].graph->waits.turns) {
      if (!runs_[run].turns.contains(turn.variable)) continue;
      const std::size_t taken = firsts_[run] + turn.taken;
      const auto [entry, is_first] = last_passed.try_emplace({turn.variable, turn.device});
      if (!is_first) {
        waits_.add_wait(vertices_[taken].ended, vertices_[entry->second].ended);
        vertices_[taken].variable = turn.variable;
      }
      entry->second =
          firsts_[run] + (runs_[run].spans_processes ? turn.passed_if_shared : turn.passed);
    }
  }
}

std::size_t Rehearsal::instance_named(const InstanceName& name, const Meeting& meeting) {
  const auto [entry, is_new] = places_.try_emplace(name, instances_.size());
  if (is_new) {
    instances_.push_back({.name = name, .meeting = &meeting, .met = waits_.add_all_of()});
    instances_.back().vertices.resize(meeting.participants());
  }
  return entry->second;
}

void Rehearsal::add_participants(Instance& instance, const Surroundings& surroundings) {
  for (std::size_t participant = 0; participant < instance.vertices.size(); ++participant) {
    if (const std::optional<std::size_t> vertex = instance.vertices[participant]) {
      waits_.add_wait(instance.met, vertices_[*vertex].reached);
    } else if (!surroundings.comes_anyway(instance.name, participant)) {
      const auto run = surroundings.comes_after(*instance.meeting, participant);
      instance.missing_participants.push_back({participant, run});
      // Nothing ends a wait for any of none.
      waits_.add_wait(instance.met, run ? run_ends_[*run] : waits_.add_any_of());
    }
  }
}

const std::vector<std::size_t>& Rehearsal::successors(std::size_t vertex) const {
  const std::size_t run = vertices_[vertex].run;
  return runs_[run].graph->waits.successors[vertex - firsts_[run]];
}

bool Rehearsal::is_stuck(std::size_t vertex) const {
  return waits_.ends(vertices_[vertex].reached) && !waits_.ends(vertices_[vertex].ended);
}

bool Rehearsal::is_stuck_at_key(std::size_t run) const {
  return std::ranges::any_of(runs_[run].graph->waits.uses, [&](const WaitGraph::Use& use) {
    return is_stuck(firsts_[run] + use.vertex);
  });
}

}  // namespace rondo
