// A plan, bound to the shapes of one set of feeds: each value's type, the segments that its costs
// call for, and the places of short-lived values. It is immutable, but for its replays.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/plan/plan.hpp"

namespace rondo {

class Replay;
struct Executable;

/// With both at 0, each job is a segment.
struct PlanTuning {
  /// How long a job may be kept waiting to share a segment with others.
  float grain_nanoseconds = 5'000;
  /// A run that takes less may end inside its call.
  float brief_nanoseconds = 5'000;
};

/// Jobs that one device does back to back, with no counting between them. It starts when all that
/// any of them needs from outside is there.
struct Segment {
  /// In `Binding::order` and `Binding::successors`.
  Stretch jobs;
  Stretch successors;
  /// The segments that must end before it, and the turns at variables that it takes.
  Index dependencies = 0;
  /// The number of its jobs that are tasks. With any, it is timed.
  Index tasks = 0;
  /// What it is expected to take, and the least that it can.
  float nanoseconds = 0;
  float least_nanoseconds = 0;
  DeviceActor* device = nullptr;
  std::size_t arena_bytes = 0;
  /// On a GPU, unless it runs the host's code. Only the holder of a `Gpu::Exclusive` touches it.
  std::shared_ptr<Replay> replay;
};

struct BoundJob {
  float nanoseconds = 0;
  float least_nanoseconds = 0;
  Index segment = 0;
  /// Whether the job's result shapes must be worked out as it runs.
  bool is_dynamic = false;
  /// As in Job, but for a copy that is small enough to go on the compute stream.
  bool pauses = false;
  /// Whether a large collective on a GPU reads it, which would wait for the rest of its segment.
  bool ends_segment = false;
};

struct Binding {
  static constexpr std::size_t not_in_arena = SIZE_MAX;

  std::shared_ptr<Executable> executable;
  std::vector<TensorType> feeds;
  /// Of the tasks' costs that it was cut by.
  std::uint32_t costs_version = 0;
  /// Empty where the graph's own types hold.
  std::vector<NodeTypes> node_types;
  /// By slot. Each offset is into the arena of the slot's segment.
  std::vector<const TensorType*> types;
  std::vector<std::size_t> offsets;
  std::vector<BoundJob> jobs;

  /// Each comes after those that it needs.
  std::vector<Segment> segments;
  std::vector<Index> order;
  std::vector<Index> successors;
  /// By partition: the segments that wait for nothing.
  std::vector<std::vector<Index>> roots;
  /// The number of segments that have no successor.
  Index last_segments = 0;
  bool has_tasks = false;
  /// Whether no job can pause, and all together take less time than handing them over.
  bool is_brief = false;
};

/// Throws what a run with such feeds would fail with before its first kernel. Their extents may be
/// unknown.
std::shared_ptr<const Binding> bind_feeds(const std::shared_ptr<Executable>& executable,
                                          std::span<const TensorType> feeds);

/// The last two stages of that.
void cut_segments(const Plan& plan, float grain_nanoseconds, Binding& binding);
void plan_buffers(const Plan& plan, Binding& binding);

}  // namespace rondo
