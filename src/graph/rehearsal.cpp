#include "graph/rehearsal.hpp"

#include <algorithm>
#include <map>

#include "core/hash.hpp"

namespace rondo {

std::size_t Rehearsal::NameHash::operator()(const InstanceName& name) const noexcept {
  return mix(name.channel, static_cast<std::uint64_t>(name.number));
}

Rehearsal::Rehearsal(const std::vector<RehearsedRun>& runs, const Surroundings& surroundings)
    : runs_(runs) {
  for (std::size_t run = 0; run < runs.size(); ++run) add_run(run);
  add_turns();
  for (std::size_t index = 0; index < instances_.size(); ++index)
    count_missing(index, surroundings);
  play();
}

void Rehearsal::add_run(std::size_t run) {
  const GraphData& graph = *runs_[run].graph;
  const std::size_t first = firsts_[run];
  vertices_.resize(first + graph.waits.successors.size(), {.run = run});
  firsts_.push_back(vertices_.size());
  progress_.push_back({graph.waits.successors.size()});
  for (const auto& successors : graph.waits.successors) {
    for (const std::size_t later : successors) ++vertices_[first + later].unended_dependencies;
  }

  for (std::size_t index = 0; index < graph.waits.uses.size(); ++index) {
    const WaitGraph::Use& use = graph.waits.uses[index];
    const Meeting& meeting = graph.waits.meetings[use.meeting];
    const InstanceName& name = runs_[run].instances[index];
    const std::size_t place = first + use.vertex;
    Vertex& vertex = vertices_[place];
    vertex.use = index;
    vertex.is_held = true;
    vertex.instance = instance_named(name, meeting);
    instances_[vertex.instance].vertices[use.seat] = place;
    instances_[vertex.instance].holding.push_back(place);

    // A sender also goes on once the value that is its capacity behind has been received.
    const CollectiveCall& call = *graph.nodes[use.node].call;
    if (call.kind != CollectiveKind::send) continue;
    if (name.number < call.capacity) {
      vertex.is_held = false;
    } else {
      const std::size_t earlier =
          instance_named({name.channel, name.number - call.capacity}, meeting);
      instances_[earlier].holding.push_back(place);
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
        vertices_[entry->second].next_turns.push_back(taken);
        vertices_[taken].is_held = true;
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
    instances_.push_back({.name = name, .meeting = &meeting});
    instances_.back().vertices.resize(meeting.seats());
  }
  return entry->second;
}

void Rehearsal::count_missing(std::size_t index, const Surroundings& surroundings) {
  Instance& instance = instances_[index];
  if (!surroundings.is_over(instance.name)) {
    for (std::size_t seat = 0; seat < instance.vertices.size(); ++seat) {
      const bool is_taken = instance.vertices[seat].has_value();
      if (!is_taken && surroundings.comes_anyway(instance.name, seat)) continue;
      ++instance.missing;
      if (is_taken) continue;
      const auto run = surroundings.comes_after(*instance.meeting, seat);
      instance.empty_seats.push_back({seat, run});
      if (run) progress_[*run].awaiting.push_back(index);
    }
  }
  if (instance.missing > 0) return;
  for (const std::size_t vertex : instance.holding) vertices_[vertex].is_held = false;
}

void Rehearsal::play() {
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    if (ends(run)) end_run(run);
  }
  for (std::size_t vertex = 0; vertex < vertices_.size(); ++vertex) {
    if (vertices_[vertex].unended_dependencies == 0) arrive(vertex);
  }
  while (!ended_.empty()) {
    const std::size_t vertex = ended_.back();
    ended_.pop_back();
    for (const std::size_t successor : successors(vertex)) {
      const std::size_t later = firsts_[vertices_[vertex].run] + successor;
      if (--vertices_[later].unended_dependencies == 0) arrive(later);
    }
    for (const std::size_t turn : vertices_[vertex].next_turns) let_go(turn);
    if (const std::size_t run = vertices_[vertex].run; --progress_[run].unended_vertices == 0)
      end_run(run);
  }
}

void Rehearsal::arrive(std::size_t vertex) {
  if (vertices_[vertex].use) fill_seat(vertices_[vertex].instance);
  end_if_free(vertex);
}

void Rehearsal::fill_seat(std::size_t index) {
  Instance& instance = instances_[index];
  if (instance.missing == 0) return;
  if (--instance.missing > 0) return;
  for (const std::size_t held : instance.holding) let_go(held);
}

void Rehearsal::end_run(std::size_t run) {
  for (const std::size_t instance : progress_[run].awaiting) fill_seat(instance);
}

void Rehearsal::let_go(std::size_t vertex) {
  vertices_[vertex].is_held = false;
  end_if_free(vertex);
}

void Rehearsal::end_if_free(std::size_t vertex) {
  Vertex& state = vertices_[vertex];
  if (state.has_ended || state.is_held || state.unended_dependencies > 0) return;
  state.has_ended = true;
  ended_.push_back(vertex);
}

const std::vector<std::size_t>& Rehearsal::successors(std::size_t vertex) const {
  const std::size_t run = vertices_[vertex].run;
  return runs_[run].graph->waits.successors[vertex - firsts_[run]];
}

bool Rehearsal::is_stuck(std::size_t vertex) const {
  return vertices_[vertex].unended_dependencies == 0 && !vertices_[vertex].has_ended;
}

bool Rehearsal::ends(std::size_t run) const { return progress_[run].unended_vertices == 0; }

bool Rehearsal::is_stuck_at_key(std::size_t run) const {
  return std::ranges::any_of(runs_[run].graph->waits.uses, [&](const WaitGraph::Use& use) {
    return is_stuck(firsts_[run] + use.vertex);
  });
}

}  // namespace rondo
