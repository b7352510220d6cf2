#include "scenario.hpp"

#include <fmt/core.h>

#include <array>

namespace rondo::stress {

std::string_view op_name(Op op) noexcept {
  constexpr std::array<std::string_view, 15> names{
      "Add",       "Add",       "Assert",    "Read",      "Assign",
      "AssignAdd", "AllReduce", "Broadcast", "AllGather", "ReduceScatter",
      "AllToAll",  "Shift",     "Barrier",   "Send",      "Recv"};
  return names[static_cast<std::size_t>(op)];
}

std::optional<std::size_t> Scenario::rank_in(const Place& place, int device) const noexcept {
  for (std::size_t rank = 0; rank < size_of(place); ++rank) {
    if (device_of(place, rank) == device) return rank;
  }
  return std::nullopt;
}

std::string group_name(std::size_t group) {
  return group == 0 ? "all" : "group" + std::to_string(group);
}

std::string variable_name(std::size_t variable) { return "variable" + std::to_string(variable); }

std::string graph_name(std::size_t graph) { return "graph" + std::to_string(graph); }

std::string node_name(std::size_t id) { return "node" + std::to_string(id); }

std::string trap_message(const Operation& trap) {
  return fmt::format("trap {} has sprung", trap.id);
}

std::string describe(const Action& action) {
  const std::string run =
      fmt::format("{}{} at step {}", graph_name(action.graph),
                  action.drops_graph ? ", which is then dropped," : "", action.step);
  switch (action.kind) {
    case Action::Kind::submit:
      return action.time
                 ? fmt::format("submit {}, with a deadline in {} us", run, action.time->count())
                 : "submit " + run;
    case Action::Kind::submit_unfed:
      return fmt::format("submit {}, without its feed", run);
    case Action::Kind::cancel:
      return "cancel " + run;
    case Action::Kind::cancel_all:
      return "cancel every run";
    case Action::Kind::reset:
      return fmt::format("reset {} of {}", action.key.value_or("every key"),
                         group_name(action.group));
    case Action::Kind::pause:
      return fmt::format("pause for {} us", action.time->count());
    case Action::Kind::describe:
      return "ask what is pending";
    case Action::Kind::settle:
      return "wait for the runs that can end";
    case Action::Kind::stall:
      return "wait for a stall report";
    case Action::Kind::squeeze:
      return fmt::format("take all memory but {} bytes", action.spare_bytes);
    case Action::Kind::release:
      return "give the memory back";
    case Action::Kind::shut_down:
      break;
  }
  return "shut down";
}

}  // namespace rondo::stress
