// A graph laid out for one runtime: flat arrays that executors walk by index. It holds for feeds of
// any shape; what depends on those is in a Binding. It is immutable, so all runs share it.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "collective/channel.hpp"
#include "compiler/wait_sets.hpp"
#include "graph/bodies.hpp"
#include "runtime/device/device_actor.hpp"
#include "runtime/process/vote_context.hpp"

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
    /// On a GPU, the `detail` of a `kernel` or a `state` job is its place among the run's error
    /// words, or `no_word`.
    kernel,
    /// A kernel that has variables.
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
    /// Brings a value from its GPU to the host. A `detail` is an output's place plus one, and
    /// then it does so only if the run wants that.
    fetch,
    /// Ends when the work that is queued on its GPU has run. With a `detail`, it is the GPU's last.
    drain,
  };

  static constexpr Index no_word = std::numeric_limits<Index>::max();

  Kind kind = Kind::kernel;
  /// Whether what it does on a GPU is seen outside the run, and so must not rest on bad data.
  bool awaits_checks = false;
  /// Whether the job need not wait in a run that defers its checks: it stays on the run's GPUs, or
  /// in its outputs, or can be gated. See device/gpu_checks.hpp.
  bool may_go_unchecked = false;
  /// Whether the job runs the host's own code, which the watchdog looks at.
  bool is_hosts = false;
  /// Whether the job is expected to pause. It then has a segment to itself.
  bool pauses = false;
  bool writes_variable = false;
  /// Whether the job's kernel is Rondo's own, which on a GPU describes its work and does not queue
  /// it.
  bool is_built_in = false;
  /// Null if the kernel is made for each call, from `kernel_entry` and the node's operands.
  const Kernel* kernel = nullptr;
  const std::function<void()>* task = nullptr;
  DeviceActor* device = nullptr;
  const KernelEntry* kernel_entry = nullptr;
  /// In `Plan::input_slots`, `Plan::slots`, `Plan::state_ops` and `Plan::bodies`.
  Stretch inputs;
  Stretch results;
  Stretch state_ops;
  Stretch bodies;
  Index node = 0;
  Index rank = 0;
  Index detail = 0;
  /// The place of the job's device in `Plan::partitions`.
  Index partition = 0;

  [[nodiscard]] bool is_on_gpu() const noexcept { return device->gpu() != nullptr; }
};

/// Where one component of one result is held while a run needs it.
struct Slot {
  static constexpr Index kept = std::numeric_limits<Index>::max();

  /// The value whose type it has. Without a node, it only tells that a job has ended.
  std::optional<Index> node;
  Index rank = 0;
  Index result = 0;
  /// When they have ended its buffer is freed, unless the last of them has written over it.
  /// An output is `kept` to the end.
  Index readers = 0;
};

/// What one job does to one copy of a variable.
struct StateOp {
  /// The node, or the first part of a fused one that has this variable.
  const Node* node = nullptr;
  /// The use's place in `Plan::copy_uses`.
  Index copy_use = 0;
};

/// The ops of a graph on one copy of a variable.
struct CopyUse {
  VariableCopy* copy = nullptr;
  Index first_job = 0;
  Index last_job = 0;
  /// The variable's place in `Plan::variable_uses`.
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
struct CollectiveJob {
  Index job = 0;
  const Meeting* meeting = nullptr;
  /// Null for an instance that is private to a run.
  std::shared_ptr<Channel> channel;
  std::size_t participant = 0;
  const CollectiveCall* call = nullptr;
  /// For a private instance: its number in the run, and its span if it has one.
  std::uint64_t number = 0;
  std::shared_ptr<const Span> span;
};

/// What one device is told to start.
struct Partition {
  DeviceActor* device = nullptr;
  std::vector<Index> copy_uses;
};

/// A plan points into its graphs, and may be used only while those live.
struct Plan {
  /// The graph as it was written, which says what a run waits for and what it leaves equal, and the
  /// one that the passes made of it, whose nodes the jobs are.
  const GraphData* written = nullptr;
  const GraphData* graph = nullptr;
  /// Only in a runtime of several processes. The jobs of the others are in the plan too, but have
  /// no edges and never fire.
  CallOutline outline;
  std::deque<Kernel> kernels;
  /// By node: the hash of its name, and for a collective what messages call it.
  std::vector<std::uint64_t> name_hashes;
  std::vector<std::string> labels;

  std::vector<Job> jobs;
  std::vector<Slot> slots;
  std::vector<Index> input_slots;
  std::vector<StateOp> state_ops;
  /// Each on its job's device. One is planned when it first runs.
  std::vector<NamedBody> bodies;
  /// Between this process's jobs, in the order of the later ones.
  std::vector<Edge> edges;
  WaitSets waits;
  /// Whether a run could be held up by a later run, or by the host.
  bool is_open_ended = false;
  /// Whether any node is on a group.
  bool has_group = false;
  /// The number of this process's jobs that write to a variable.
  Index writes = 0;
  Index error_words = 0;

  std::vector<Partition> partitions;
  std::vector<CopyUse> copy_uses;
  std::vector<VariableUse> variable_uses;
  /// In the order written. Those with a channel are the uses in the graph's waits.
  std::vector<CollectiveJob> collectives;
  std::deque<Meeting> private_meetings;
  /// For each output, the slot and device of each component.
  std::vector<std::vector<std::pair<Index, Device>>> outputs;
};

/// `actor_of` throws for a device that the runtime lacks. Makes the graph's variables.
Plan make_plan(const GraphData& written, const GraphData& optimized, bool has_late_feeds,
               FunctionRef<DeviceActor&(Device)> actor_of, ChannelTable& channels,
               VariableTable& variables);

}  // namespace rondo
