// A scenario as plain data: graphs, and a script of what the host does with them. It says nothing
// of what should come of it. That is worked out from the data, so any part may be taken away.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/dtype.hpp"

namespace rondo::stress {

using Microseconds = std::chrono::microseconds;
/// The indices of CPU devices, in rank order.
using Members = std::vector<int>;

inline constexpr std::size_t most_devices = 8;
inline constexpr std::int64_t step_count = 8;
inline constexpr std::int64_t any_rows = -1;

/// Every value is a matrix.
struct Type {
  DType dtype = DType::i32;
  std::int64_t rows = 0;
  std::int64_t width = 1;

  bool operator==(const Type&) const = default;
};

/// A group, by its place in the scenario's, or else one device.
struct Place {
  std::optional<std::size_t> group;
  int device = 0;
};

/// A key of a group, or else of the sends from one device to another.
struct Key {
  std::string name;
  std::optional<std::size_t> group;
  int from = 0;
  int to = 0;
};

struct StateVariable {
  Place place;
  Type type;
};

enum class Op : std::uint8_t {
  /// A value that encodes its node, device, element and step.
  payload,
  add,
  /// A kernel that fails at one step. It gives no value.
  trap,
  read,
  assign,
  assign_add,
  all_reduce,
  broadcast,
  all_gather,
  reduce_scatter,
  all_to_all,
  shift,
  barrier,
  send,
  receive,
};

constexpr bool is_state(Op op) noexcept { return op >= Op::read && op <= Op::assign_add; }
constexpr bool is_write(Op op) noexcept { return op == Op::assign || op == Op::assign_add; }
constexpr bool meets_others(Op op) noexcept { return op >= Op::all_reduce; }
/// The name of the built-in op that gives its value.
std::string_view op_name(Op op) noexcept;

/// What the members of a collective must agree on. An op leaves those it does not use as they are.
struct Terms {
  std::string_view reduce = "sum";
  std::string_view algorithm = "auto";
  std::int64_t root = 0;
  std::int64_t offset = 0;
  bool wrap = true;

  bool operator==(const Terms&) const = default;
};

struct Operand {
  /// The node's id.
  std::size_t node = 0;
  std::optional<int> component;
};

struct Operation {
  /// Unique in its graph, and kept when nodes are moved or dropped.
  std::size_t id = 0;
  Op op = Op::payload;
  Place place;
  std::vector<Operand> inputs;
  /// Ids of nodes.
  std::vector<std::size_t> after;
  /// The type of the node's result. The rows are `any_rows` if they differ among members or are not
  /// known.
  Type type;
  bool is_output = false;

  /// By member: the rows of a payload, or those that an all-to-all cuts by lengths of its own.
  std::vector<std::int64_t> rows;
  std::int64_t failing_step = 0;
  std::size_t variable = 0;
  std::optional<std::size_t> key;
  Terms terms;
  std::int64_t capacity = 0;
  std::optional<Microseconds> timeout;
};

/// A graph's nodes. The graph writes a variable at most once, so that a failed run's message tells
/// the variable's value.
using Operations = std::vector<Operation>;

struct Action {
  enum class Kind : std::uint8_t {
    submit,
    /// A submission that lacks its feed.
    submit_unfed,
    /// Of the run of that graph and step.
    cancel,
    cancel_all,
    reset,
    pause,
    /// Asks what is pending, and does not wait for the answer.
    describe,
    /// Waits for each run that is bound to end without more from the host.
    settle,
    /// Waits for a stall report, unless every run ends first.
    stall,
    /// Takes all the memory that is free, but for `spare_bytes`.
    squeeze,
    release,
    /// Nothing follows it.
    shut_down,
  };

  Kind kind = Kind::submit;
  std::size_t graph = 0;
  std::int64_t step = 0;
  /// The length of a pause, or the time from a submission to its deadline.
  std::optional<Microseconds> time;
  std::size_t group = 0;
  /// For a reset of one key alone.
  std::optional<std::string> key;
  std::size_t spare_bytes = 0;
  /// For a submission: whether the host lets go of the graph, so that its next run is planned anew.
  bool drops_graph = false;
  /// For a submission after the faults are over and made good.
  bool must_succeed = false;

  [[nodiscard]] bool submits() const noexcept {
    return kind == Kind::submit || kind == Kind::submit_unfed;
  }
};

/// How the scenario is run as a program.
struct ProgramPlan {
  enum class Stop : std::uint8_t { none, cancel, deadline, shutdown };

  /// Of each step.
  int repeat = 1;
  Stop stop = Stop::none;
  Microseconds stop_after{};
  /// Whether `until` ends the repeats. The first graph of each step then runs once more than the
  /// others, and only the runtime can tell if that is a deadlock.
  bool uses_until = false;

  [[nodiscard]] int repeat_of(bool is_first) const noexcept {
    return repeat + (uses_until && is_first ? 1 : 0);
  }
};

struct Scenario {
  /// The first group is `all`.
  std::vector<Members> groups;
  std::vector<Key> keys;
  std::vector<StateVariable> variables;
  std::vector<Operations> graphs;
  std::vector<Action> script;
  ProgramPlan program;
  std::size_t segment_bytes = 0;
  std::size_t least_slice_bytes = 0;
  /// What the generator put in, for the table of coverage alone.
  std::vector<std::string_view> faults;

  [[nodiscard]] std::size_t size_of(const Place& place) const noexcept {
    return place.group ? groups[*place.group].size() : 1;
  }
  [[nodiscard]] int device_of(const Place& place, std::size_t rank) const noexcept {
    return place.group ? groups[*place.group][rank] : place.device;
  }
  [[nodiscard]] std::optional<std::size_t> rank_in(const Place& place, int device) const noexcept;
  /// For a collective: the group whose members meet.
  [[nodiscard]] std::size_t group_of(const Operation& node) const noexcept {
    return node.key ? *keys[*node.key].group : *node.place.group;
  }
};

std::string group_name(std::size_t group);
std::string variable_name(std::size_t variable);
std::string graph_name(std::size_t graph);
std::string node_name(std::size_t id);
std::string trap_message(const Operation& trap);
std::string describe(const Action& action);

}  // namespace rondo::stress
