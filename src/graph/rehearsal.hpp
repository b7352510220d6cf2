// Finding deadlocks. Uses of keys are numbered when a run starts, so who waits for whom is settled
// before any kernel runs: a rehearsal plays runs through on their waits alone, as far as they can
// go. What it leaves stuck would stay stuck however long one waited.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph_data.hpp"
#include "graph/wait_for.hpp"
#include "rondo/status.hpp"

namespace rondo {

/// Wide enough for the uses of a run, times the most runs that a program can ask for.
__extension__ using UseCount = __int128;

/// The n-th instance of a key.
struct InstanceName {
  /// Any number that stands for one meeting.
  std::uint64_t channel = 0;
  UseCount number = 0;

  bool operator==(const InstanceName&) const = default;
};

struct RehearsedRun {
  const GraphData* graph = nullptr;
  /// One for each use in the graph's waits.
  std::vector<InstanceName> instances;
  /// The variables at which it waits for the runs before it that do so too.
  boost::unordered_flat_set<const VariableOptions*> turns{};
  bool spans_processes = false;
};

/// What is known of the world outside the rehearsed runs.
class Surroundings {
 public:
  /// Whether the instance holds nobody up, whoever comes.
  [[nodiscard]] virtual bool is_over(const InstanceName& instance) const = 0;
  /// For a participant that is in none of the runs: whether it has come from elsewhere, or still
  /// may.
  [[nodiscard]] virtual bool comes_anyway(const InstanceName& instance,
                                          std::size_t participant) const = 0;
  /// For a participant that does not come anyway: the rehearsed run, if any, whose successors may
  /// supply it.
  [[nodiscard]] virtual std::optional<std::size_t> comes_after(const Meeting& meeting,
                                                               std::size_t participant) const = 0;

 protected:
  ~Surroundings() = default;
};

/// A rehearsal takes time in proportion to the runs' waits.
class Rehearsal {
 public:
  /// The runs, in the order started, must outlive it.
  Rehearsal(const std::vector<RehearsedRun>& runs, const Surroundings& surroundings);

  [[nodiscard]] bool ends(std::size_t run) const { return waits_.ends(run_ends_[run]); }
  /// Whether the run is stuck at a key of its own, and not just in line for a variable.
  [[nodiscard]] bool is_stuck_at_key(std::size_t run) const;

  /// A `deadlock` that gives each key involved, who is there, who is missing and what that one
  /// waits for. Some run must be stuck at a key.
  [[nodiscard]] Status verdict() const;

 private:
  class Explanation;

  struct Vertex {
    std::size_t run = 0;
    /// In `waits_`: that its dependencies have ended, and that it has. A use also waits for its
    /// instance between the two, and a turn for the turn before.
    std::size_t reached = 0;
    std::size_t ended = 0;
    /// For a use: its place in its graph's uses, and its instance.
    std::optional<std::size_t> use;
    std::size_t instance = 0;
    /// For a turn.
    const VariableOptions* variable = nullptr;
  };

  struct MissingParticipant {
    std::size_t participant = 0;
    /// Without one, nobody will ever take it.
    std::optional<std::size_t> comes_after;
  };

  struct Instance {
    InstanceName name;
    const Meeting* meeting = nullptr;
    /// By participant.
    std::vector<std::optional<std::size_t>> vertices;
    std::vector<MissingParticipant> missing_participants;
    /// In `waits_`: that none is missing.
    std::size_t met = 0;
  };

  struct NameHash {
    std::size_t operator()(const InstanceName& name) const noexcept;
  };

  void add_run(std::size_t run);
  void add_turns();
  std::size_t instance_named(const InstanceName& name, const Meeting& meeting);
  void add_participants(Instance& instance, const Surroundings& surroundings);

  [[nodiscard]] const std::vector<std::size_t>& successors(std::size_t vertex) const;
  [[nodiscard]] bool is_stuck(std::size_t vertex) const;

  const std::vector<RehearsedRun>& runs_;
  /// Where each run's vertices start, and one more for the end.
  std::vector<std::size_t> firsts_{0};
  /// By run, its end in `waits_`.
  std::vector<std::size_t> run_ends_;
  std::vector<Vertex> vertices_;
  std::vector<Instance> instances_;
  boost::unordered_flat_map<InstanceName, std::size_t, NameHash> places_;
  WaitForGraph waits_;
};

}  // namespace rondo
