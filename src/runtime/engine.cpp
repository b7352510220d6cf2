#include "runtime/engine.hpp"

#include <algorithm>

#include "actor/pool.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

Group choose_devices(const RuntimeOptions& options) {
  if (!options.devices) {
    return Group::of_cpus(options.cpus != 0 ? options.cpus : pool_threads(options.threads));
  }
  if (options.cpus != 0) refuse("give a runtime either cpus or devices, not both");
  for (const Device device : options.devices->devices()) {
    if (device.kind != DeviceKind::cpu) {
      fail(Code::unavailable, "{} is not available: this build of Rondo has only CPU devices",
           to_string(device));
    }
  }
  return *options.devices;
}

}  // namespace

Engine::Engine(const RuntimeOptions& options, std::shared_ptr<Scheduler> scheduler,
               CollectiveTuning tuning)
    : logger_(options.log, options.log_level),
      scheduler_(scheduler ? std::move(scheduler) : make_pool(pool_threads(options.threads))),
      devices_(choose_devices(options)),
      memory_(std::make_shared<Memory>(devices_.size(), options.memory_limit)),
      rendezvous_(*scheduler_, tuning) {
  for (const Device device : devices_.devices()) {
    actors_.emplace_back(device, *scheduler_, memory_->allocator(actors_.size()));
  }
  logger_.write(LogLevel::info, "started with devices: {}, threads: {}", devices_.size(),
                pool_threads(options.threads));
}

Engine::~Engine() { memory_->close(); }

Future<Outputs> Engine::run(const Graph& graph, std::vector<Tensor> feeds,
                            const RunOptions& options) {
  // Relaxed: only the number matters.
  const std::uint64_t id = next_id_.fetch_add(1, std::memory_order_relaxed);
  const auto on_cancel = [weak = weak_from_this(), id] {
    if (const auto self = weak.lock()) self->cancel(id, {Code::cancelled, "the run was cancelled"});
  };
  RunRequest request{.id = id,
                     .graph = GraphData::of(graph),
                     .feeds = std::move(feeds),
                     .step = options.step.value_or(id),
                     .ordered = options.ordered,
                     .promise = Promise<Outputs>(on_cancel, scheduler_)};
  Future<Outputs> future = request.promise.future();
  try {
    request.executable = executable_for(graph, request.feeds);
    launch(request);
  } catch (...) {
    request.promise.set_error(caught_status());
  }
  return future;
}

void Engine::launch(RunRequest& request) {
  std::unique_ptr<Run> owned = request.executable->spare_runs.take();
  if (!owned) owned = std::make_unique<Run>(*this, request.executable->plan);
  logger_.write(LogLevel::trace, "run {} of graph \"{}\" starts", request.id, request.graph->name);

  std::unique_lock in_order(start_mutex_);
  std::unique_lock lock(runs_mutex_);
  if (closing_) fail(Code::cancelled, "the runtime is shutting down");
  runs_.emplace(request.id, owned.get());
  Run& run = *owned.release();
  run.open(std::move(request));
  lock.unlock();
  run.start();
  in_order.unlock();
  run.let_go();
}

void Engine::prepare(const Graph& graph, std::span<const TensorType> feeds) {
  const auto fits = [&](const Plan& plan) { return std::ranges::equal(plan.feeds, feeds); };
  if (!plans_.find(*GraphData::of(graph), fits)) compile(graph, feeds);
}

std::shared_ptr<Executable> Engine::executable_for(const Graph& graph,
                                                   const std::vector<Tensor>& feeds) {
  const auto missing = std::ranges::find_if(feeds, [](const Tensor& feed) { return !feed; });
  if (missing != feeds.end()) refuse("feed {} holds no tensor", missing - feeds.begin());
  const auto fits = [&](const Plan& plan) {
    return std::ranges::equal(plan.feeds, feeds, {}, {}, &Tensor::type);
  };
  if (auto cached = plans_.find(*GraphData::of(graph), fits)) return cached;
  std::vector<TensorType> types(feeds.size());
  std::ranges::transform(feeds, types.begin(), &Tensor::type);
  return compile(graph, types);
}

std::shared_ptr<Executable> Engine::compile(const Graph& graph, std::span<const TensorType> feeds) {
  const auto actor_of = [&](Device device) -> DeviceActor& {
    const auto index = devices_.rank_of(device);
    if (!index) fail(Code::not_found, "this runtime has no device {}", to_string(device));
    return actors_[*index];
  };
  auto executable = std::make_shared<Executable>(make_plan(*GraphData::of(graph), feeds, actor_of));
  plans_.insert(GraphData::of(graph), executable);
  logger_.write(LogLevel::debug, "planned graph \"{}\": {} nodes as {} jobs", graph.name(),
                executable->plan.graph->nodes.size(), executable->plan.jobs.size());
  return executable;
}

void Engine::cancel(std::uint64_t id, const Status& cause) {
  std::unique_lock lock(runs_mutex_);
  const auto found = runs_.find(id);
  if (found == runs_.end() || !found->second->try_hold()) return;
  Run& run = *found->second;
  lock.unlock();
  run.fail(cause);
  run.let_go();
}

void Engine::forget(std::uint64_t id, const Status& outcome) noexcept {
  logger_.write(outcome.ok() ? LogLevel::trace : LogLevel::debug, "run {} ends: {} {}", id,
                name_of(outcome.code()), outcome.message());
  std::unique_lock lock(runs_mutex_);
  runs_.erase(id);
  if (!runs_.empty() || !drained_) return;
  Promise<void> drained = *std::exchange(drained_, std::nullopt);
  lock.unlock();
  drained.set_value();
}

bool Engine::shut_down() {
  std::unique_lock lock(runs_mutex_);
  closing_ = true;
  std::vector<std::uint64_t> pending;
  for (const auto& entry : runs_) pending.push_back(entry.first);
  Promise<void> drained({}, scheduler_);
  const Future<void> future = drained.future();
  if (pending.empty()) {
    drained.set_value();
  } else {
    drained_ = std::move(drained);
  }
  lock.unlock();

  std::ranges::sort(pending);
  for (const std::uint64_t id : pending)
    cancel(id, {Code::cancelled, "the runtime is shutting down"});
  if (scheduler_->is_inside() || !future.wait().ok()) return false;
  scheduler_->finish();
  plans_.clear();
  return true;
}

}  // namespace rondo
