#include "runtime/job_services.hpp"

#include "core/fail.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

// For code that is running in the rendezvous. A value waits in its sender's process.
Tensors waiting_values(Engine& engine, const Backlog& backlog) {
  Tensors values(backlog.unreceived);
  if (!engine.spread().is_local(backlog.meeting.from)) return values;
  const auto channel = engine.rendezvous().channels().channel_for(backlog.meeting);
  const std::uint64_t end = channel->scope != 0 ? channel->uses[Meeting::sender] : 0;
  std::uint64_t number = end - backlog.unreceived;
  for (Tensor& value : values) {
    const Instance* const instance = engine.rendezvous().find({channel->scope, number++});
    if (instance == nullptr || !instance->send_buffer) {
      fail(Code::failed_precondition,
           "a value sent under {} is gone, so the program cannot be saved; nothing else may use "
           "or reset its keys",
           to_string(backlog.meeting));
    }
    value = instance->send_buffer;
  }
  return values;
}

void visit_local_copies(Engine& engine, const Variable& variable,
                        FunctionRef<void(VariableCopy&)> visit) {
  for (const Device device : variable.options().placement.devices()) {
    if (!engine.spread().is_local(device)) continue;
    VariableCopy& copy = engine.actor(device).copy_of(variable);
    const std::lock_guard lock(copy.mutex);
    visit(copy);
  }
}

}  // namespace

JobServices::JobServices(const Runtime& runtime) noexcept : engine_(Engine::of(runtime)) {}

Scheduler& JobServices::scheduler() const noexcept { return engine_.scheduler(); }
Cluster& JobServices::cluster() const noexcept { return engine_.cluster(); }
const Logger& JobServices::logger() const noexcept { return engine_.logger(); }
std::size_t JobServices::memory_limit() const noexcept { return engine_.memory().limit(); }
Gpu* JobServices::gpu(Device device) const noexcept { return engine_.gpus().find(device); }
void JobServices::note_strand_end() const { engine_.watchdog().note_change(); }

std::string JobServices::job_name() const {
  return cluster().member() ? cluster().member()->record().name() : "";
}

HostCheckpoint& JobServices::host_checkpoint() const noexcept { return engine_.host_checkpoint(); }
std::shared_ptr<detail::Waiter> JobServices::waiter() const noexcept { return engine_.waiter(); }

Future<Outputs> JobServices::run_in_strand(const Graph& graph, std::vector<Tensor> feeds,
                                           const RunOptions& options, EnsembleStrand strand) const {
  return engine_.run(graph, std::move(feeds), options, std::move(strand));
}

Future<Outputs> JobServices::run_apart(const Graph& graph, std::vector<Tensor> feeds) const {
  return engine_.run_apart(graph, std::move(feeds));
}

void JobServices::reset_keys(std::unordered_set<Meeting, Meeting::Hash> keys, Status cause) const {
  if (keys.empty()) return;
  std::uint64_t name = 0;
  for (const Meeting& key : keys) name += digest_of(key);
  engine_.reset([keys = std::move(keys)](const Meeting& key) { return keys.contains(key); }, name,
                std::move(cause), false);
}

void JobServices::warn_of_unreceived(const std::vector<Backlog>& backlogs) const {
  for (const Backlog& backlog : backlogs) {
    if (engine_.spread().is_local(backlog.meeting.from))
      engine_.rendezvous().warn_of_unreceived(backlog.meeting, backlog.unreceived);
  }
}

Future<std::vector<Tensors>> JobServices::unreceived(std::vector<Backlog> backlogs) const {
  const auto promise = std::make_shared<Promise<std::vector<Tensors>>>();
  Future<std::vector<Tensors>> future = promise->future();
  if (backlogs.empty()) {
    promise->set_value();
    return future;
  }
  engine_.rendezvous().call([&engine = engine_, promise, backlogs = std::move(backlogs)] {
    std::vector<Tensors> all;
    Status outcome;
    try {
      for (const Backlog& backlog : backlogs) all.push_back(waiting_values(engine, backlog));
    } catch (...) {
      outcome = caught_status();
    }
    // The future's callbacks must not run in a handler.
    engine.scheduler().call_at(engine.scheduler().now(), [promise, outcome, all = std::move(all)] {
      outcome.ok() ? promise->set_value(all) : promise->set_error(outcome);
    });
  });
  return future;
}

bool JobServices::is_replicated(const Variable& variable) const {
  return engine_.is_replicated(variable);
}

bool JobServices::is_initialised(const Variable& variable) const {
  bool is_any = false;
  visit_local_copies(engine_, variable,
                     [&](VariableCopy& copy) { is_any |= copy.value || !copy.damage.ok(); });
  return is_any;
}

void JobServices::make_uninitialised(const Variable& variable) const {
  visit_local_copies(engine_, variable, [](VariableCopy& copy) {
    copy.value.reset();
    copy.damage = {};
  });
}

RandomCounters JobServices::random_counters() const noexcept {
  return {engine_.next_step(), engine_.eager().draws()};
}

void JobServices::set_random_counters(RandomCounters counters) const noexcept {
  engine_.next_step() = counters.runs;
  engine_.eager().draws() = counters.draws;
}

}  // namespace rondo
