// The runtime: devices, the threads that they share, and the running of graphs on them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/future.hpp"
#include "rondo/graph.hpp"
#include "rondo/log.hpp"
#include "rondo/profile.hpp"
#include "rondo/store.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

class Engine;
class Function;
class Handler;
class Replica;
class Value;

struct RuntimeOptions {
  /// The number of CPU devices, in all the processes; 0 gives one a thread.
  std::size_t cpus = 0;
  /// The devices by name, in place of `cpus`.
  std::optional<Group> devices{};
  /// At most this many threads run kernels, callers that wait included; 0 gives one for each core
  /// that the process may use, by its affinity and its cgroup quota. As many more carry replicas.
  /// A run of a few microseconds, which ends inside its call, is not counted.
  std::size_t threads = 0;
  /// Bytes of the host's memory that the devices may hold together; 0 gives the machine's, or 7/8
  /// of the cgroup's limit if that is less. Eager calls wait rather than queue up more than this.
  std::size_t memory_limit = 0;
  /// A member that has waited this long for others gets a stall report, as a warning in the log,
  /// and another each time that as long again has passed.
  std::chrono::duration<double> stall_after = std::chrono::seconds(10);
  /// Gets each message of `log_level` or above. Without one, they go to standard error.
  LogSink log{};
  LogLevel log_level = LogLevel::warning;
  /// The ops that eager calls and functions may use; without one, the built-in ones.
  std::optional<OpRegistry> registry{};
  /// Sees every eager op call, after the handlers of any scopes.
  std::shared_ptr<Handler> handler{};
  /// The stack of each replica. Memory is committed only as it is used.
  std::size_t replica_stack_bytes = std::size_t{8} << 20;
  /// The card of each device listed; several may share one. A `gpu:N` that is not listed is on card
  /// N. A `cpu:N` that is listed becomes a GPU, and keeps its name.
  std::vector<std::pair<Device, int>> cards{};
  /// Bytes that each GPU may hold; 0 gives all that its card has.
  std::size_t gpu_memory_limit = 0;
  /// Whether matrix products of f32 on a GPU may round their operands to TF32, for speed.
  bool allows_tf32 = false;
  /// Whether a matrix product on a GPU may take the `Relu` that follows it, which saves a launch
  /// and a pass over memory. That `Relu` may then give 0 for a NaN.
  bool allows_relu_epilogue = false;
  /// Under a launcher such as `mpirun`, a runtime spans all the processes unless this is set. Each
  /// then makes one with the same devices, and makes the same calls. A host that has started MPI
  /// itself must set either this or `communicator`.
  bool is_alone = false;
  /// The processes to span instead, as an MPI communicator's Fortran handle; see mpi.hpp.
  std::optional<int> communicator{};
  /// The processes to span in place of a launcher's, which find each other through a store and need
  /// no MPI.
  std::optional<Membership> membership{};
  /// How many of the devices each process has, in order. By default they are shared evenly.
  std::vector<std::size_t> devices_per_process{};
  /// A process that has not answered for this long is lost, and all that needs it fails. It also
  /// bounds the wait for the others as the runtime starts and ends.
  std::chrono::duration<double> peer_timeout = std::chrono::seconds(60);
  /// What to record for `Runtime::profile`.
  Profiling profiling = Profiling::off;
  /// If this is false, graphs run as they were written, a node at a time. The results are the same.
  bool optimizes = true;
  /// The host's own passes, which see each graph in this order, before the built-in ones.
  std::vector<Pass> passes{};
};

struct RunOptions {
  /// Picks the run's random numbers. Without one, a runtime numbers its runs from 0.
  std::optional<std::uint64_t> step{};
  /// Whether the run takes its turn at each variable after the ordered runs started before it.
  /// If not, its updates fall in any order among those of other runs, and none is lost or torn. It
  /// still takes its turn at a replicated variable, whose copies must all see one order.
  bool is_ordered = true;
  /// If the run has not ended by then, it fails with `deadline_exceeded`.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  /// Whether the outputs on a GPU stay in its memory. If not, they are copied to the host.
  bool keeps_on_gpu = false;
};

struct Component {
  Device device;
  /// No tensor at all, if the device is another process's.
  Tensor tensor;
};

/// For each output of a graph, its components in rank order.
using Outputs = std::vector<std::vector<Component>>;

/// Every call is safe from any thread, and from a future's callback. Runtimes share nothing.
class RONDO_API Runtime {
 public:
  /// Throws `unavailable` for a device that cannot be had.
  explicit Runtime(const RuntimeOptions& options = {});
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  /// Finishes a checkpoint that is being written, cancels all else that is pending, and returns
  /// when every future has settled. It must not run in a kernel, a callback or a replica. It waits
  /// at most `peer_timeout` for other processes to receive what it has sent.
  ~Runtime();

  [[nodiscard]] const Group& devices() const noexcept;

  /// This process's place among those that the runtime spans, and their number.
  [[nodiscard]] std::size_t process() const noexcept;
  [[nodiscard]] std::size_t processes() const noexcept;
  /// Throws `not_found` for a device that the runtime lacks.
  [[nodiscard]] std::size_t process_of(Device device) const;
  /// From now on, this thread's calls that span processes meet only those of the thread that has
  /// the same name in each other process. The thread that made the runtime needs no name, and nor
  /// does the host's only other thread. Throws `failed_precondition` while another thread has it.
  void name_thread(const std::string& name);

  /// Every process calls it. All then fail with the first failure that any of them gave. The
  /// thread counts its calls afresh from here, so processes that a throw has put out of step go on.
  Future<void> agree(const Status& outcome);

  /// A new runtime of the processes that are left, after some have died, frozen or ended their
  /// runtimes. Each keeps its devices and their names; ranks and processes are numbered afresh.
  /// One thread of each process calls it within `peer_timeout` of the others, and it blocks.
  ///
  /// No further call on this runtime can cross processes, but its local variables and values can
  /// still be read. Throws `unavailable` in a process that is cut off in the minority or comes too
  /// late, and `unimplemented` under MPI.
  [[nodiscard]] std::unique_ptr<Runtime> shrink();

  /// Starts a run, which may overlap others, and returns at once; one that needs only a few
  /// microseconds may have ended by then. Every failure comes through the future. The graph is
  /// planned once, whatever its feeds' shapes. Its uses of keys are numbered here, and the numbers
  /// are spent even if it fails.
  Future<Outputs> run(const Graph& graph, std::vector<Tensor> feeds = {},
                      const RunOptions& options = {});

  /// Plans the graph ahead of its first run with feeds of these types. Throws what that run would
  /// fail with before its first kernel.
  void prepare(const Graph& graph, std::span<const TensorType> feeds = {});

  /// Runs `task` on the device as a kernel is run, so it must not block. The future has what it
  /// gives or throws.
  template <class Callable>
  auto submit(Device device, Callable task) {
    using Result = std::invoke_result_t<Callable&>;
    using Kept = std::conditional_t<std::is_void_v<Result>, bool, Result>;
    const auto state =
        std::make_shared<std::pair<Callable, std::optional<Kept>>>(std::move(task), std::nullopt);
    const auto call = [state] {
      if constexpr (std::is_void_v<Result>) {
        state->first();
      } else {
        state->second.emplace(state->first());
      }
    };
    return run_task(device, call).then([state](const Outputs&) -> Result {
      if constexpr (!std::is_void_v<Result>) return std::move(*state->second);
    });
  }

  /// Calls `body` once for each member of `group`, each on a fiber; see replica.hpp. The future
  /// settles when all have returned; what the first threw becomes its error. Dropping it cancels
  /// and waits. With several processes, all give the same lambda or function.
  Future<void> replicate(const Group& group, std::function<void(Replica&)> body);
  /// A body returns nothing. A future or a status would be lost, so call `get` on it in the body.
  template <class Body>
    requires(!std::is_void_v<std::invoke_result_t<Body&, Replica&>>)
  Future<void> replicate(const Group& group, Body body) = delete;  // End the body with .get().

  /// Lets a thread of the host's make the calls of that member. Throws `failed_precondition` while
  /// the member is attached already.
  [[nodiscard]] Replica attach(const Group& group, std::size_t rank);

  /// `tensor` as the input of eager ops: on the first device, or on each of `placement`. Later
  /// writes to it do not change the value, unless it is borrowed or on a card.
  [[nodiscard]] Value value(const Tensor& tensor, const std::optional<Placement>& placement = {});

  /// `body` as a TypedFunction; see function.hpp. It takes some of Value, or one Values.
  template <class Body>
  [[nodiscard]] auto function(Body body, std::string name = {});

  /// Functions by name. Adding a name that is taken is `invalid_argument`, and a name that is not
  /// there is `not_found`. Calls that have begun do not notice a removal.
  void add_function(const std::string& name, Function function);
  [[nodiscard]] Function find_function(const std::string& name) const;
  void remove_function(const std::string& name);

  /// Cancels the pending instances of the group's keys, or of one, and counts their uses afresh
  /// from the next run. That takes in sends between its members: values not yet received are
  /// dropped. Without a key, threads that attach from now on are not told of an earlier abort.
  void reset(const Group& group, const std::optional<std::string>& key = {});

  /// Text for people: the runs in flight, who waits for whom, and each device's last few
  /// collectives. It answers while kernels fill every thread, but is not for a kernel or a
  /// callback.
  [[nodiscard]] std::string describe() const;

  /// What has been recorded so far. It blocks, so it is not for a kernel or a callback. Every
  /// process calls it; process 0 gets what all have recorded, and the others nothing.
  [[nodiscard]] Profile profile() const;

  /// A promise for which a waiting thread runs this runtime's kernels, as it does for a run.
  template <class T>
  [[nodiscard]] Promise<T> promise(std::function<void()> cancel = {}) const {
    return Promise<T>(std::move(cancel), waiter());
  }

 private:
  friend class Engine;
  explicit Runtime(std::shared_ptr<Engine> engine) noexcept;
  [[nodiscard]] std::shared_ptr<detail::Waiter> waiter() const noexcept;
  Future<Outputs> run_task(Device device, std::function<void()> task);

  std::shared_ptr<Engine> engine_;
};

}  // namespace rondo
