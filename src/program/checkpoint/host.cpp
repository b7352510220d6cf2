// Checkpoints of a host's own variables.
#include "rondo/checkpoint.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/outcome.hpp"
#include "program/checkpoint/lock.hpp"
#include "program/checkpoint/save.hpp"
#include "program/checkpoint/variable_set.hpp"
#include "runtime/job_services.hpp"

namespace rondo {
namespace {

VariableSet settled_set(Runtime& runtime, const std::vector<Variable>& variables) {
  if (const auto& written = JobServices(runtime).host_checkpoint().written) written->get();
  VariableSet set(runtime);
  for (const Variable& variable : variables) set.add(variable.options().name, variable);
  set.await_turns();
  return set;
}

// Gives every process's outcome of `step`, with what it wrote.
std::vector<Vote> confer_on(Cluster& cluster, FunctionRef<void(WireWriter&)> step) {
  Vote own;
  try {
    WireWriter writer(own.payload);
    step(writer);
  } catch (...) {
    own.status = caught_status();
  }
  return cluster.confer(hash_text("checkpoint call"), own).get();
}

// Each vote starts with a text that sums up the call.
std::vector<WireReader> check_calls(const std::vector<Vote>& votes) {
  return check_same_texts(votes, {"process 0 {1}, but process {0} {2}"});
}

// A host takes `not_found` as leave to start afresh, and would then save over the file.
void check_presence(const std::vector<Vote>& votes) {
  const auto lacks = [](const Vote& vote) { return vote.status.code() == Code::not_found; };
  const auto lacking = std::ranges::find_if(votes, lacks);
  if (lacking == votes.end() || std::ranges::all_of(votes, lacks)) return;
  fail(
      Code::failed_precondition,
      "process {} does not find the checkpoint, but others do ({}); put it on a shared file system",
      lacking - votes.begin(), lacking->status.message());
}

// On another number of processes, none goes back to numbers that any has drawn.
RandomCounters counts_for(const Runtime& runtime, const std::vector<RandomCounters>& saved) {
  if (saved.size() == runtime.processes()) return saved[runtime.process()];
  RandomCounters most;
  for (const auto& [runs, draws] : saved)
    most = {std::max(most.runs, runs), std::max(most.draws, draws)};
  return most;
}

}  // namespace

void save_checkpoint(Runtime& runtime, const std::filesystem::path& file,
                     const std::vector<Variable>& variables, std::uint64_t step) {
  save_checkpoint_async(runtime, file, variables, step).get();
}

Future<void> save_checkpoint_async(Runtime& runtime, const std::filesystem::path& file,
                                   const std::vector<Variable>& variables, std::uint64_t step) try {
  const JobServices services(runtime);
  Cluster& cluster = services.cluster();
  Checkpoint own;
  std::optional<VariableSet> set;
  const std::vector<Vote> calls = confer_on(cluster, [&](WireWriter& call) {
    set.emplace(settled_set(runtime, variables));
    if (runtime.process() == 0)
      CheckpointLock::hold_for_host(file, services.job_name(), services.host_checkpoint().lock);
    own.variables = set->collect().get();
    call.put_text(fmt::format("saves step {} of variables {:016x}", step, set->fingerprint()));
    call.put(services.random_counters());
    for (const auto& [name, variable] : own.variables) call.put(*variable.is_replicated);
  });
  SavedHost& host = own.host.emplace(SavedHost{step});
  for (WireReader& reader : check_calls(calls)) {
    host.counts.push_back(reader.take<RandomCounters>());
    // A process knows only of the runs in which it had a part.
    for (auto& [name, variable] : own.variables)
      variable.is_replicated = reader.take<bool>() && *variable.is_replicated;
  }
  set->drop_replicas(own.variables);
  const TopicId topic = cluster.next_topic(hash_text("checkpoint"));
  // An update never writes to a buffer that the save shares.
  Future<void> saved = save_in_background(services, mix(topic.scope, topic.number),
                                          std::filesystem::current_path() / file, std::move(own));
  const auto written = std::make_shared<Promise<void>>(runtime.promise<void>());
  services.host_checkpoint().written = written->future();
  saved.on_ready([written] { written->set_value(); });
  return saved;
} catch (...) {
  throw Error(caught_status());
}

std::uint64_t restore_checkpoint(Runtime& runtime, const std::filesystem::path& file,
                                 const std::vector<Variable>& variables) try {
  const JobServices services(runtime);
  Cluster& cluster = services.cluster();
  Checkpoint checkpoint;
  std::optional<VariableSet> set;
  const std::vector<Vote> calls = confer_on(cluster, [&](WireWriter& call) {
    set.emplace(settled_set(runtime, variables));
    CheckpointFile source(file);
    checkpoint = source.state();
    try {
      set->check(checkpoint.variables);
      set->load(source, checkpoint.variables);
    } catch (const Error& error) {
      throw Error(
          with_context(fmt::format("cannot restore \"{}\"", file.string()), error.status()));
    }
    call.put_text("restores a file with checksum " + checkpoint.checksum);
  });
  check_presence(calls);
  check_calls(calls);
  check_votes(confer_on(cluster, [&](WireWriter&) { set->restore(checkpoint.variables).get(); }));
  // A program's checkpoint gives its variables alone.
  if (!checkpoint.host) return 0;
  services.set_random_counters(counts_for(runtime, checkpoint.host->counts));
  return checkpoint.host->step;
} catch (...) {
  throw Error(caught_status());
}

}  // namespace rondo
