// What stands behind a Runtime: its devices, rendezvous and plans, and the runs in flight.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "actor/core_placement.hpp"
#include "collective/rendezvous.hpp"
#include "core/failure_log.hpp"
#include "core/logger.hpp"
#include "core/memory.hpp"
#include "core/recent_cache.hpp"
#include "gpu/gpus.hpp"
#include "profile/recorder.hpp"
#include "rondo/runtime.hpp"
#include "runtime/device/device_actor.hpp"
#include "runtime/eager/eager.hpp"
#include "runtime/host_checkpoint.hpp"
#include "runtime/process/cluster.hpp"
#include "runtime/replica/teams.hpp"
#include "runtime/run/run_table.hpp"
#include "runtime/run/watchdog.hpp"

namespace rondo {

/// For a value, a function or an attached thread that has outlived its runtime.
Status runtime_has_ended();

class Engine : public std::enable_shared_from_this<Engine> {
 public:
  static constexpr std::size_t most_planned_graphs = 4096;
  static constexpr std::size_t most_bindings_a_graph = 16;

  /// Without a scheduler, it makes a pool. Without a network, it is alone, and throws for a mistake
  /// in the options. With one, that comes through `Cluster::greet`, which must be awaited next.
  /// The machine's topology and load are read below `root`.
  explicit Engine(const RuntimeOptions& options, const std::shared_ptr<Scheduler>& scheduler = {},
                  CollectiveTuning tuning = {}, const GpuSetting& gpus = {},
                  std::unique_ptr<Network> network = {}, const std::string& root = {});
  ~Engine();

  /// For tests and the simulator, which make an engine of their own or look inside one.
  static Runtime wrap(std::shared_ptr<Engine> engine) { return Runtime(std::move(engine)); }
  static Engine& of(const Runtime& runtime) noexcept { return *runtime.engine_; }

  [[nodiscard]] const Group& devices() const noexcept { return cluster_.devices(); }
  [[nodiscard]] const Logger& logger() const noexcept { return logger_; }
  [[nodiscard]] Cluster& cluster() noexcept { return cluster_; }
  [[nodiscard]] const Spread& spread() const noexcept { return cluster_.spread(); }
  [[nodiscard]] Scheduler& scheduler() const noexcept { return *scheduler_; }
  [[nodiscard]] std::shared_ptr<detail::Waiter> waiter() const noexcept { return scheduler_; }
  [[nodiscard]] Rendezvous& rendezvous() noexcept { return rendezvous_; }
  [[nodiscard]] Memory& memory() noexcept { return *memory_; }
  [[nodiscard]] Gpus& gpus() noexcept { return gpus_; }
  [[nodiscard]] bool has_gating_runs() const noexcept { return gating_runs_ > 0; }
  [[nodiscard]] Watchdog& watchdog() noexcept { return watchdog_; }
  [[nodiscard]] Teams& teams() noexcept { return teams_; }
  [[nodiscard]] Eager& eager() noexcept { return eager_; }
  [[nodiscard]] VariableTable& variables() noexcept { return *variables_; }
  /// Null unless it profiles.
  [[nodiscard]] Recorder* recorder() noexcept { return recorder_ ? &*recorder_ : nullptr; }
  /// The step of the next run that is given none.
  [[nodiscard]] std::atomic<std::uint64_t>& next_step() noexcept { return next_step_; }
  [[nodiscard]] HostCheckpoint& host_checkpoint() noexcept { return host_checkpoint_; }
  /// The options as they were given.
  [[nodiscard]] const RuntimeOptions& options() const noexcept { return options_; }
  /// Call it before the first plan is made.
  void tune(const PlanTuning& tuning) noexcept { compiler_.tuning = tuning; }
  /// Throws `not_found` for a device that it lacks.
  DeviceActor& actor(Device device);

  /// Whether the runs started so far leave its copies provably equal; see graph/replication.hpp.
  [[nodiscard]] bool is_replicated(const Variable& variable);

  Future<Outputs> run(const Graph& graph, std::vector<Tensor> feeds, const RunOptions& options,
                      EnsembleStrand strand = {});
  /// For an eager call: a graph that the caller has compiled, and feeds that may not be there yet.
  /// It writes the `results`, may wait for room, and throws for a mistake.
  Future<Outputs> run(const Graph& graph, std::shared_ptr<const Binding> binding,
                      std::vector<LateFeed> feeds, const RunOptions& options, std::uint64_t site,
                      std::span<Lineage> results);
  /// Whether this thread may now call the kernels of a brief run or a direct call itself.
  [[nodiscard]] bool may_compute_here(bool is_body = false) const noexcept;
  /// For an eager call that has thrown before it had a graph: fails it in the other processes too.
  void forfeit_call(const CallOutline& call, std::uint64_t site, const Status& cause);
  /// For a graph in which nothing passes between processes, and which the others need not start. It
  /// leaves the random numbers where they are.
  Future<Outputs> run_apart(const Graph& graph, std::vector<Tensor> feeds);
  /// For a kernel: a body that is placed on its device. See BodyCall.
  Future<Outputs> run_body(const Graph& body, std::vector<Tensor> feeds, std::uint64_t step,
                           std::size_t host_outputs);
  Future<Outputs> run_task(Device device, std::function<void()> task);

  /// For an eager call: a plan for the caller to keep, as long as it keeps the graph.
  std::shared_ptr<Executable> compile(const Graph& graph);
  void prepare(const Graph& graph, std::span<const TensorType> feeds);

  /// See `Runtime::agree`.
  Future<void> agree(const Status& outcome);

  /// Fails what is pending under the keys that `matches` picks, and starts their counts afresh.
  /// Values that were sent under them are dropped, with a warning if `warns`. Resets with one
  /// `name` pick the same keys.
  void reset(std::function<bool(const Meeting&)> matches, std::uint64_t name, Status cause,
             bool warns);

  /// The future settles in the rendezvous, so that it needs no free thread. Give it no callback.
  Future<std::string> describe();

  /// Says that a call of this process alone has thrown, after which its thread may skip others.
  void note_local_throw() noexcept;
  /// A run's failure as its future is to have it: throwing a local one calls `note_local_throw`.
  [[nodiscard]] Status watch_for_throw(const RunRequest& request, const Status& failure);

  /// A run calls it as it ends, before its future settles.
  void forget(const RunRequest& request, const Status& outcome) noexcept;

  /// Refuses new work, cancels what is in flight and waits for it. False if this thread may not
  /// wait.
  [[nodiscard]] bool shut_down();
  /// The first half of `shut_down`, which gives what to wait for. It does nothing a second time.
  std::optional<Future<void>> begin_shut_down();

 private:
  /// `feeds` are tensors or their types.
  template <class Feeds>
  std::shared_ptr<const Binding> binding_for(const Graph& graph, const Feeds& feeds);
  void place_devices(std::size_t threads);
  Graph task_graph(Device device);
  RunRequest make_request(const RunOptions& options);
  Future<Outputs> start(const Graph& graph, RunRequest& request,
                        FunctionRef<std::shared_ptr<const Binding>()> plan);
  Promise<Outputs>& promise_of(RunRequest& request);
  [[nodiscard]] bool may_run_here(const RunRequest& request) noexcept;
  Future<Outputs> run_here(RunRequest& request);
  std::unique_ptr<Run> run_for(const RunRequest& request);
  void launch(RunRequest& request);
  void log_end(const RunRequest& request, const Status& outcome) const;
  /// Spends the uses of keys of a run that could not be launched.
  void forfeit(RunRequest& request, const Status& cause);
  void forfeit_vote(RunRequest& request, const CallOutline& call, const Status& cause);
  /// Gives the request its vote context, if its graph spans this process and others.
  void number_vote(RunRequest& request, const CallOutline& call);

  RuntimeOptions options_;
  Logger logger_;
  CorePlacement placement_;
  std::shared_ptr<Scheduler> scheduler_;
  FailureLog failures_{logger_, *scheduler_};
  Cluster cluster_;
  std::shared_ptr<Memory> memory_;
  Gpus gpus_;
  std::shared_ptr<VariableTable> variables_;
  std::deque<DeviceActor> actors_;
  std::optional<Recorder> recorder_;
  Rendezvous rendezvous_;
  CompilerOptions compiler_;
  /// A graph's bindings share its one plan. It keeps no graph alive.
  RecentCache<const GraphData*, Binding> plans_{most_planned_graphs, most_bindings_a_graph};
  RunTable runs_;
  /// The runs in flight that a later run, the host or another process could hold up.
  std::atomic<std::size_t> open_ended_runs_ = 0;
  std::atomic<std::size_t> unordered_runs_ = 0;
  std::atomic<std::size_t> gating_runs_ = 0;
  Watchdog watchdog_;
  Teams teams_;
  Eager eager_;
  Throttle throttle_;
  std::atomic<std::uint64_t> next_id_ = 0;
  std::optional<Future<void>> shutting_down_;
  std::atomic<std::uint64_t> next_step_ = 0;
  HostCheckpoint host_checkpoint_;
  std::mutex task_graphs_mutex_;
  std::map<Device, Graph> task_graphs_;

  /// Held while a run is numbered and posted to its actors, so that all see runs in one order.
  std::mutex start_mutex_;
};

}  // namespace rondo
