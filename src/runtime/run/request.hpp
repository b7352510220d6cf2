// What a run is asked to do.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "rondo/runtime.hpp"
#include "runtime/eager/throttle.hpp"
#include "runtime/ensemble.hpp"
#include "runtime/plan/executable.hpp"

namespace rondo {

/// A component of an eager value, which another run may have yet to give.
struct LateFeed {
  /// Null while it is pending, and if it has failed.
  [[nodiscard]] const Tensor* tensor() const {
    if (!source) return &complete;
    const auto& state = *detail::FutureAccess::state(*source);
    return state.ready() && state.value ? &(*state.value)[output][component].tensor : nullptr;
  }

  /// The run that gives it, unless it was `complete` from the start.
  std::optional<Future<Outputs>> source;
  std::size_t output = 0;
  std::size_t component = 0;
  Lineage lineage{};
  Tensor complete{};
};

/// What one use of a Run is given.
struct RunRequest {
  [[nodiscard]] Executable& executable() const noexcept { return *binding->executable; }

  std::uint64_t id = 0;
  std::shared_ptr<const Binding> binding;
  /// Keeps it for a run that outlives its call.
  std::shared_ptr<const GraphData> graph;
  /// Either `feeds` or `late_feeds` is empty.
  std::vector<Tensor> feeds;
  std::vector<LateFeed> late_feeds;
  /// If set, it is called in place of the graph's tasks.
  std::function<void()> task;
  std::uint64_t step = 0;
  bool is_ordered = true;
  /// Nobody need look at an eager call's result, so a variable must tell of an update that it
  /// missed.
  bool is_eager = false;
  /// For an eager call: the hash of its source lines, its outputs' lineages, which are written as
  /// it starts, and what it holds while it is pending.
  std::uint64_t site = 0;
  std::span<Lineage> results;
  Throttle::Load load;
  bool keeps_on_gpu = false;
  /// Whether the run may queue updates behind a gate; see device/gpu_checks.hpp.
  bool gates = false;
  std::optional<Instant> deadline;
  EnsembleStrand strand;
  /// If it spans this process and others.
  std::optional<VoteContext> vote_context;
  /// Whether each process makes it for itself alone, with no vote.
  bool is_apart = false;
  /// Set for a body, which a kernel of another run has started: how many of its first outputs come
  /// to the host. The rest stay where they are.
  std::optional<std::size_t> body_host_outputs;
  /// A run that ends inside its call needs none.
  std::optional<Promise<Outputs>> promise;
};

}  // namespace rondo
