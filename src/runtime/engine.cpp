#include "runtime/engine.hpp"

#include <algorithm>
#include <array>

#include "actor/float_mode.hpp"
#include "actor/pool.hpp"
#include "core/fail.hpp"
#include "core/holder.hpp"
#include "graph/inference.hpp"

namespace rondo {
namespace {

Duration checked_stall_time(const RuntimeOptions& options) {
  const double seconds = options.stall_after.count();
  if (!(seconds >= 0.001)) refuse("stall_after must be at least 0.001 s, not {}", seconds);
  return to_duration(seconds);
}

// A run that has begun waits for its GPUs' streams, which after a fault may never drain.
void refuse_after_fault(const Completions& completions, const Plan& plan) {
  const auto uses_card = [](const Job& job) {
    return job.is_on_gpu() && job.kind != Job::Kind::task;
  };
  if (completions.has_fault() && std::ranges::any_of(plan.jobs, uses_card)) completions.check();
}

Throttle::Load load_of(const Binding& binding) {
  // About what a pending call takes itself.
  Throttle::Load load{2048, !binding.executable->plan.written->waits.uses.empty()};
  for (const TensorType& feed : binding.feeds)
    load.bytes += feed.shape.is_known() ? checked_bytes(feed) : 0;
  return load;
}

bool is_open_ended(const RunRequest& request) noexcept {
  return request.vote_context || request.executable().plan.is_open_ended;
}

const TensorType& type_of(const TensorType* type, const void* /*first*/) noexcept { return *type; }
const TensorType& type_of(const Tensor* feed, const Tensor* first) {
  if (!*feed) refuse("feed {} holds no tensor", feed - first);
  return feed->type();
}

// Only a run that is being started writes these.
void count_writes(const VariableUse& use) noexcept {
  const auto add = [](std::atomic<std::uint64_t>& count, std::size_t more) {
    count.store(count.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
  };
  add(use.record->writes, use.writers.size());
  add(use.record->assignments, use.assignments);
}

Status shutdown_cause() { return {Code::cancelled, "the runtime is shutting down"}; }

}  // namespace

Status runtime_has_ended() {
  return {Code::failed_precondition,
          "the runtime has shut down; keep the Runtime for as long as its values, functions and "
          "attached threads make calls"};
}

Engine::Engine(const RuntimeOptions& options, const std::shared_ptr<Scheduler>& scheduler,
               CollectiveTuning tuning, const GpuSetting& gpus, std::unique_ptr<Network> network,
               const std::string& root)
    : options_(options),
      logger_(options.log, options.log_level),
      placement_(root),
      scheduler_(scheduler ? scheduler : make_pool(pool_threads(options.threads))),
      cluster_(scheduler_, std::move(network), options),
      memory_(std::make_shared<Memory>(devices().size(), options.memory_limit)),
      gpus_(*scheduler_, logger_, checked_stall_time(options)),
      variables_(std::make_shared<VariableTable>(memory_)),
      rendezvous_(*scheduler_, logger_, devices(), spread(), checked_stall_time(options), tuning),
      compiler_{options.optimizes, options.passes,
                options.optimizes ? PlanTuning{} : PlanTuning{0, 0}},
      watchdog_(*scheduler_, rendezvous_, runs_, logger_),
      teams_(*this, *scheduler_, pool_threads(options.threads), options.replica_stack_bytes),
      eager_(options),
      throttle_(*memory_, logger_, scheduler_, checked_stall_time(options)) {
  teams_.carriers().report_blocking(logger_, devices(), checked_stall_time(options));
  if (options.profiling != Profiling::off)
    rendezvous_.record_to(recorder_.emplace(devices(), options.profiling));
  try {
    gpus_.open(devices(), [&](Device device) { return spread().is_local(device); }, options, gpus);
  } catch (const Error& error) {
    cluster_.note(error.status());
  }
  for (const Device device : devices().devices()) {
    actors_.emplace_back(device, *scheduler_, memory_->allocator(actors_.size()),
                         gpus_.find(device), spread(), *variables_);
  }
  if (!scheduler) place_devices(pool_threads(options.threads));
  if (cluster_.link() == nullptr) cluster_.greet().get();
  logger_.write(LogLevel::info, "started with devices: {}, threads: {}", devices().size(),
                pool_threads(options.threads));
  // Last, since messages may come from here on.
  if (cluster_.link() == nullptr) return;
  cluster_.use(rendezvous_.assemble(scheduler_, *cluster_.link()));
  cluster_.assembly().report_waits(logger_, checked_stall_time(options));
}

Engine::~Engine() { memory_->close(); }

void Engine::place_devices(std::size_t threads) {
  // A GPU's threads belong near its card, wherever that is.
  if (std::ranges::any_of(actors_, &DeviceActor::gpu)) return;
  const auto own = static_cast<std::uint32_t>(spread().process());
  CorePlacement::Demand demand{.threads = threads};
  for (const std::uint32_t process : spread().everyone()) {
    if (process == own || spread().host_of(process) != spread().host_of(own)) continue;
    ++demand.processes;
    if (process < own) ++demand.process;
  }
  for (const DeviceActor& each : actors_) {
    if (each.process() < own) ++demand.first_device;
    if (each.is_local()) ++demand.devices;
  }
  placement_.assign(*scheduler_, demand);
  teams_.carriers().follow(placement_);
  for (std::size_t device = 0; device < actors_.size(); ++device) {
    const std::optional<std::size_t> node = placement_.node_of(device);
    if (!node) continue;
    memory_->prefer_node(device, *node);
    actors_[device].prefer_node(placement_.queues(), *node);
  }
}

DeviceActor& Engine::actor(Device device) {
  const auto index = devices().rank_of(device);
  if (!index) fail(Code::not_found, "this runtime has no device {}", to_string(device));
  return actors_[*index];
}

bool Engine::is_replicated(const Variable& variable) {
  return variables_->record_of(variable).is_replicated.load(std::memory_order_relaxed);
}

template <class Feeds>
std::shared_ptr<const Binding> Engine::binding_for(const Graph& graph, const Feeds& feeds) {
  const GraphData* const data = GraphData::of(graph).get();
  const auto type = [&](const auto& feed) -> auto& { return type_of(&feed, feeds.data()); };
  const auto fits = [&](const Binding& each) {
    return each.costs_version == each.executable->task_costs.version() &&
           std::ranges::equal(each.feeds, feeds, {}, {}, type);
  };
  if (auto cached = plans_.find(data, fits)) return cached;
  std::vector<TensorType> types(feeds.size());
  std::ranges::transform(feeds, types.begin(), type);
  const std::shared_ptr<const Binding> other = plans_.find(data);
  // Planning makes the graph's variables, so a mistake in the feeds is found first.
  if (!other) infer_graph(*data, types);
  auto binding = bind_feeds(
      other ? other->executable : std::make_shared<Executable>(*this, graph, compiler_, false),
      types);
  if (!other) data->on_drop->watch(weak_from_this(), [this, data] { plans_.erase(data); });
  if (other && other->costs_version != binding->costs_version) plans_.erase(data);
  plans_.insert(data, binding);
  return binding;
}

Future<Outputs> Engine::run(const Graph& graph, std::vector<Tensor> feeds,
                            const RunOptions& options, EnsembleStrand strand) {
  RunRequest request = make_request(options);
  request.feeds = std::move(feeds);
  request.strand = std::move(strand);
  for (const Tensor& feed : request.feeds) note_fed(feed);
  return start(graph, request, [&] { return binding_for(graph, request.feeds); });
}

Future<Outputs> Engine::run(const Graph& graph, std::shared_ptr<const Binding> binding,
                            std::vector<LateFeed> feeds, const RunOptions& options,
                            std::uint64_t site, std::span<Lineage> results) {
  RunRequest request = make_request(options);
  request.late_feeds = std::move(feeds);
  request.is_eager = true;
  request.site = site;
  request.results = results;
  return start(graph, request, [&] { return std::move(binding); });
}

Future<Outputs> Engine::run_apart(const Graph& graph, std::vector<Tensor> feeds) {
  RunRequest request = make_request({.step = 0});
  request.feeds = std::move(feeds);
  request.is_apart = true;
  return start(graph, request, [&] { return binding_for(graph, request.feeds); });
}

Future<Outputs> Engine::run_body(const Graph& body, std::vector<Tensor> feeds, std::uint64_t step,
                                 std::size_t host_outputs) {
  RunRequest request = make_request({.step = step, .keeps_on_gpu = true});
  request.feeds = std::move(feeds);
  request.is_apart = true;
  request.body_host_outputs = host_outputs;
  return start(body, request, [&] { return binding_for(body, request.feeds); });
}

Future<Outputs> Engine::run_task(Device device, std::function<void()> task) {
  if (devices().rank_of(device) && !spread().is_local(device)) {
    return failed_future<Outputs>(
        {Code::failed_precondition, fmt::format("{} is in process {}; submit its tasks there",
                                                to_string(device), spread().process_of(device))});
  }
  const Graph graph = task_graph(device);
  RunRequest request = make_request({});
  auto* const future = detail::FutureAccess::state(promise_of(request).future()).get();
  const detail::Trigger trigger = detail::trigger_from_here(task.target_type().name());
  future->follow_run(trigger.run);
  request.task = [task = std::move(task), trigger, future] {
    // The task may drop a chain that waits for it.
    const detail::FutureCore::Producing producing(future);
    const NoWaiting own_locals;
    locals().trigger = trigger;
    task();
  };
  return start(graph, request, [&] { return binding_for(graph, request.feeds); });
}

Graph Engine::task_graph(Device device) {
  const std::lock_guard lock(task_graphs_mutex_);
  if (const auto known = task_graphs_.find(device); known != task_graphs_.end())
    return known->second;
  GraphBuilder builder(Group(devices().name(), {device}), {}, {});
  // Nothing is known of the task that takes its place, which is never run inside the call.
  builder.add({.task = [] {}, .nanoseconds = 1e6});
  return task_graphs_.emplace(device, std::move(builder).build()).first->second;
}

RunRequest Engine::make_request(const RunOptions& options) {
  // Relaxed: only the numbers matter.
  return {.id = next_id_.fetch_add(1, std::memory_order_relaxed),
          .step = options.step ? *options.step : next_step_.fetch_add(1, std::memory_order_relaxed),
          .is_ordered = options.is_ordered,
          .keeps_on_gpu = options.keeps_on_gpu,
          .deadline = options.deadline};
}

Promise<Outputs>& Engine::promise_of(RunRequest& request) {
  if (request.promise) return *request.promise;
  const auto on_cancel = [weak = weak_from_this(), id = request.id] {
    const auto self = weak.lock();
    if (const HeldRun run = self ? self->runs_.hold(id) : nullptr)
      run->fail({Code::cancelled, run->name() + " was cancelled"});
  };
  return request.promise.emplace(on_cancel, scheduler_);
}

Future<Outputs> Engine::start(const Graph& graph, RunRequest& request,
                              FunctionRef<std::shared_ptr<const Binding>()> plan) {
  if (scheduler_->is_forked()) return failed_future<Outputs>(forked_child());
  try {
    request.binding = plan();
    refuse_after_fault(gpus_.completions(), request.executable().plan);
    if (may_run_here(request)) return run_here(request);
    request.graph = GraphData::of(graph);
    if (request.is_eager) {
      request.load = load_of(*request.binding);
      throttle_.wait_for_room(request.load);
    }
    Future<Outputs> future = promise_of(request).future();
    launch(request);
    return future;
  } catch (...) {
    const Status cause = caught_status();
    request.graph = GraphData::of(graph);
    forfeit(request, cause);
    // Nobody need look at an eager call's result.
    if (request.is_eager && cause.code() != Code::cancelled) {
      cluster_.callers().note_throw(request.vote_context.has_value());
      throw;
    }
    return failed_future<Outputs>(watch_for_throw(request, cause), scheduler_);
  }
}

// Not in a callback: runs that each start the next from one would use up the stack. A kernel starts
// its bodies from a loop.
// Nor in a replica that must stop.
bool Engine::may_compute_here(bool is_body) const noexcept {
  const Locals& here = locals();
  return (!here.waits_refused || is_body) &&
         (here.parker == nullptr || !here.parker->is_stopped()) && !runs_.is_closed() &&
         !scheduler_->is_forked() && has_default_float_mode();
}

// Not every time: a coroutine or a fiber that loops on such runs would never let go of its thread.
bool Engine::may_run_here(const RunRequest& request) noexcept {
  constexpr std::uint64_t runs_a_turn = 8192;
  const auto is_on_host = [](const Tensor& feed) { return !feed.card(); };
  const auto has_come = [&](const LateFeed& feed) {
    if (feed.source && !feed.source->ready()) return false;
    return feed.tensor() == nullptr || is_on_host(*feed.tensor());
  };
  const Plan& plan = request.executable().plan;
  return request.binding->is_brief && plan.outline.processes.size() <= 1 && !request.deadline &&
         !request.strand.ensemble && may_compute_here(request.body_host_outputs.has_value()) &&
         std::ranges::all_of(request.feeds, is_on_host) &&
         std::ranges::all_of(request.late_feeds, has_come) &&
         (request.is_eager ? !eager_.give_way() : (request.id + 1) % runs_a_turn != 0);
}

Future<Outputs> Engine::run_here(RunRequest& request) {
  if (request.is_eager) follow_equality(request, spread(), nullptr);
  auto result = std::make_shared<detail::FutureState<Outputs>>(nullptr, nullptr);
  std::unique_ptr<Run> run = run_for(request);
  Status outcome = run->run_here(request, result->value.emplace());
  request.executable().spare_runs.give(std::move(run));
  log_end(request, outcome);
  if (!outcome.ok()) return failed_future<Outputs>(watch_for_throw(request, outcome), scheduler_);
  result->settle_unshared(std::move(outcome));
  return detail::FutureAccess::future(std::move(result));
}

std::unique_ptr<Run> Engine::run_for(const RunRequest& request) {
  logger_.write(LogLevel::trace, "run {} of graph \"{}\" starts", request.id,
                request.executable().plan.graph->name);
  std::unique_ptr<Run> run = request.executable().spare_runs.take();
  if (!run) run = std::make_unique<Run>(*this, request.executable().plan);
  run->make_room_for(*request.binding);
  return run;
}

void Engine::launch(RunRequest& request) {
  std::unique_ptr<Run> owned = run_for(request);
  const std::lock_guard in_order(start_mutex_);
  const Plan& plan = request.executable().plan;
  if (spread().processes() > 1) number_vote(request, plan.outline);
  const bool is_sure_to_end = !is_open_ended(request) && open_ended_runs_ == 0;
  owned->turns.plan(request.is_ordered, is_sure_to_end);
  // A run that takes no turns would see an update before it could be undone.
  const bool has_gates = plan.error_words > 0 && plan.writes > 0;
  const bool defers = is_sure_to_end && request.is_ordered && (!has_gates || unordered_runs_ == 0);
  owned->gpu_checks.plan(defers);
  request.gates = defers && has_gates;
  follow_equality(request, spread(), owned.get());
  const HeldRun run = runs_.add(std::move(owned), request);
  if (is_open_ended(run->request())) ++open_ended_runs_;
  if (!run->request().is_ordered) ++unordered_runs_;
  if (run->request().gates) ++gating_runs_;
  if (!run->request().executable().keeps_versions)
    std::ranges::for_each(plan.variable_uses, count_writes);
  if (run->request().is_eager) throttle_.add(run->request().load);
  watchdog_.watch(*run);
  // Runs that each start the next from a callback would otherwise keep a thread for ever.
  if (runs_.size() > 1 && scheduler_->is_inside()) run->give_way();
  run->start();
}

void Engine::prepare(const Graph& graph, std::span<const TensorType> feeds) {
  binding_for(graph, feeds);
}

std::shared_ptr<Executable> Engine::compile(const Graph& graph) {
  return std::make_shared<Executable>(*this, graph, compiler_, true);
}

void Engine::reset(std::function<bool(const Meeting&)> matches, std::uint64_t name, Status cause,
                   bool warns) {
  rendezvous_.call([this, matches = std::move(matches), name, cause = std::move(cause), warns] {
    if (warns) rendezvous_.warn_of_unreceived(matches);
    rendezvous_.reset_everywhere(matches, cause, name);
  });
}

Future<std::string> Engine::describe() {
  if (scheduler_->is_forked()) return failed_future<std::string>(forked_child());
  const auto promise = std::make_shared<Promise<std::string>>();
  Future<std::string> future = promise->future();
  rendezvous_.call([this, promise] {
    std::string text = watchdog_.describe_runs() + rendezvous_.describe();
    text.pop_back();
    promise->set_value(std::move(text));
  });
  return future;
}

void Engine::log_end(const RunRequest& request, const Status& outcome) const {
  const LogLevel level = outcome.ok() ? LogLevel::trace : LogLevel::debug;
  if (!logger_.wants(level)) return;
  logger_.write(level, "run {} ends: {} {}", request.id, name_of(outcome.code()),
                outcome.message());
}

void Engine::forget(const RunRequest& request, const Status& outcome) noexcept {
  log_end(request, outcome);
  if (request.is_eager) throttle_.remove(request.load);
  if (is_open_ended(request)) --open_ended_runs_;
  if (!request.is_ordered) --unordered_runs_;
  if (request.gates) --gating_runs_;
  runs_.remove(request);
}

std::optional<Future<void>> Engine::begin_shut_down() {
  if (shutting_down_ || scheduler_->is_forked()) return shutting_down_;
  // They take a cancel, so that another runtime's replica waits for them even when it is stopped.
  Promise<void> no_teams([] {}, scheduler_);
  Promise<void> no_runs([] {}, scheduler_);
  shutting_down_ = when_all(no_teams.future(), no_runs.future());
  if (Assembly* const assembly = rendezvous_.assembly())
    shutting_down_ = shutting_down_->then([assembly] { return assembly->close(); });
  teams_.close(shutdown_cause(), std::move(no_teams));
  runs_.close(std::move(no_runs));
  for (const HeldRun& run : runs_.hold_all()) run->fail(shutdown_cause());
  return shutting_down_;
}

bool Engine::shut_down() {
  const std::optional<Future<void>> emptied = begin_shut_down();
  if (!emptied || scheduler_->is_inside() || teams_.carriers().is_inside()) return false;
  if (!emptied->wait().ok()) return false;
  teams_.carriers().stop();
  scheduler_->stop_clock();
  reset([](const Meeting&) { return true; }, 0, shutdown_cause(), true);
  scheduler_->finish();
  plans_.clear();
  eager_.close();
  // The host's handler may hold values, which hold this engine.
  options_ = {};
  gpus_.close();
  scheduler_->end_threads();
  failures_.close();
  return true;
}

}  // namespace rondo
