// A graph compiled for one runtime and one set of feed shapes: flat arrays that the executor walks
// by index. It is immutable, so any number of runs share it.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "collective/channel.hpp"
#include "graph/graph_data.hpp"
#include "runtime/ballot.hpp"
#include "runtime/device_actor.hpp"

namespace rondo {

using Index = std::uint32_t;

/// A stretch of one of a plan's arrays.
struct Stretch {
  Index first = 0;
  Index count = 0;

  template <class T>
  [[nodiscard]] std::span<const T> of(const std::vector<T>& array) const noexcept {
    return {array.data() + first, count};
  }
};

/// One node on one device, or something that the planner put between nodes.
struct Job {
  enum class Kind : std::uint8_t {
    kernel,
    /// A kernel that has a variable. `detail` is its place in `Plan::copy_uses`.
    state,
    /// `detail` is its place in `Plan::collectives`.
    collective,
    /// `detail` is its place among the feeds.
    feed,
    /// The host's own code.
    task,
    /// Brings a value from another device.
    transfer,
    /// Stands for all the components of a node that an `after` waits for.
    join,
    /// Brings a value from its GPU to the host. With a `detail`, only if the run wants that.
    fetch,
    /// Ends when the work that is queued on its GPU has run.
    drain,
  };

  Kind kind = Kind::kernel;
  /// Whether its result shapes must be worked out as it runs.
  bool is_dynamic = false;
  /// Whether it is worth handing to another thread.
  bool is_costly = false;
  /// Whether what it does on a GPU is seen outside the run, and so must not rest on bad data.
  bool awaits_checks = false;
  /// Whether it is sure to end soon, with no pause. Only such jobs are in strands; see strands.hpp.
  bool is_prompt = false;
  bool follows_in_strand = false;
  bool writes_variable = false;
  /// 0 for none.
  Index next_in_strand = 0;
  /// A strand's first job has the cost of them all.
  float nanoseconds = 0;
  const Kernel* kernel = nullptr;
  const std::function<void()>* task = nullptr;
  DeviceActor* device = nullptr;
  /// In `Plan::input_slots`, `Plan::slots` and `Plan::successors`.
  Stretch inputs;
  Stretch results;
  Stretch successors;
  /// Jobs that must end before it, and one more for its variable's turn.
  Index dependencies = 0;
  Index node = 0;
  Index rank = 0;
  Index detail = 0;

  [[nodiscard]] bool is_on_gpu() const noexcept { return device->gpu() != nullptr; }
};

/// Where one component of one result is held while a run needs it.
struct Slot {
  static constexpr Index kept = std::numeric_limits<Index>::max();

  const TensorType* type = nullptr;
  /// When they have ended its buffer is freed, unless the last of them has written over it.
  /// An output is `kept` to the end.
  Index readers = 0;
};

/// The ops of a graph on one copy of a variable.
struct CopyUse {
  VariableCopy* copy = nullptr;
  Index first_job = 0;
  Index last_job = 0;
  /// Its place in `Plan::variable_uses`.
  Index variable = 0;
};

/// The ops of a graph on all copies of a variable.
struct VariableUse {
  const Variable* variable = nullptr;
  VariableRecord* record = nullptr;
  std::vector<Index> copy_uses;
  /// The jobs of each node that writes to it.
  std::vector<Stretch> writers;
  /// How many of those nodes replace its value.
  Index assignments = 0;
};

/// A job's place at the rendezvous.
struct Attendance {
  Index job = 0;
  const Meeting* meeting = nullptr;
  /// Null for an instance that is private to a run.
  std::shared_ptr<Channel> channel;
  std::size_t seat = 0;
  const CollectiveCall* call = nullptr;
  /// For a private instance: its number in the run, and its span if it has one.
  std::uint64_t number = 0;
  std::shared_ptr<const Span> span;
};

/// What one device is told to start.
struct Partition {
  DeviceActor* device = nullptr;
  /// The jobs that wait for nothing.
  std::vector<Index> roots;
  std::vector<Index> copy_uses;
};

/// It points into its graph, and may be used only while that lives.
struct Plan {
  const GraphData* graph = nullptr;
  /// Only in a runtime of several processes. The jobs of the others are in the plan too, but have
  /// no edges and never fire.
  CallOutline outline;
  std::vector<TensorType> feeds;
  std::vector<NodeTypes> types;
  std::deque<Kernel> kernels;
  /// By node: the hash of its name, and for a collective what messages call it.
  std::vector<std::uint64_t> name_hashes;
  std::vector<std::string> labels;

  std::vector<Job> jobs;
  std::vector<Slot> slots;
  std::vector<Index> input_slots;
  std::vector<Index> successors;
  /// The number of jobs that have no successor.
  Index last_jobs = 0;
  /// Whether all its jobs are feeds or prompt, and together take less time than handing them over.
  bool is_brief = false;
  /// Whether any node is on a group.
  bool has_group = false;
  /// The number of this process's jobs that write to a variable.
  Index writes = 0;

  std::vector<Partition> partitions;
  std::vector<CopyUse> copy_uses;
  std::vector<VariableUse> variable_uses;
  /// In the order written. Those with a channel are the uses in the graph's waits.
  std::vector<Attendance> collectives;
  std::deque<Meeting> private_meetings;
  /// For each output, the slot and device of each component.
  std::vector<std::vector<std::pair<Index, Device>>> outputs;
};

/// With both at 0, every job is scheduled by itself. That plain plan is what tests compare with.
struct PlanTuning {
  float strand_nanoseconds = 5'000;
  float brief_nanoseconds = 5'000;
};

/// `actor_of` throws for a device that the runtime lacks. Makes the graph's variables.
Plan make_plan(const GraphData& graph, std::span<const TensorType> feeds,
               FunctionRef<DeviceActor&(Device)> actor_of, ChannelTable& channels,
               VariableTable& variables, const PlanTuning& tuning);

}  // namespace rondo
