// Giving a run its number among the calls that span processes, and spending the numbers of a run
// that cannot start, so that its partners fail too and the next calls still meet.

#include <algorithm>

#include "core/fail.hpp"
#include "core/failure.hpp"
#include "core/hash.hpp"
#include "core/trigger.hpp"
#include "runtime/engine.hpp"

namespace rondo {

void Engine::number_vote(RunRequest& request, const CallOutline& call) {
  if (request.is_apart || request.vote_context) return;
  // Every process follows a program's schedule, and so needs the outcome of each of its runs.
  if (const Ensemble* const ensemble = request.strand.ensemble.get()) {
    request.vote_context = {{mix(ensemble->scope, call.structure), request.step},
                            spread().everyone()};
    return;
  }
  if (!call.is_shared_by(spread().process())) return;
  VoteContext& vote_context = request.vote_context.emplace(
      next_vote_context(cluster_.callers(), spread(), call,
                        request.is_eager ? request.site : call.structure, request.is_ordered));
  for (const LateFeed& feed : request.late_feeds) {
    // A process that took no part in an earlier call knows nothing of it.
    const bool is_known = feed.lineage.processes == call.process_hash;
    vote_context.stamp.inputs = mix(vote_context.stamp.inputs, is_known ? feed.lineage.call : 0);
  }
  std::uint64_t id = mix(vote_context.topic.scope, vote_context.topic.number);
  if (request.promise && call.processes.size() == spread().processes())
    detail::FutureAccess::state(request.promise->future())->follow_run(id);
  for (Lineage& result : request.results) result = {.call = id++, .processes = call.process_hash};
}

void Engine::forfeit_vote(RunRequest& request, const CallOutline& call, const Status& cause) {
  try {
    const std::lock_guard in_order(start_mutex_);
    number_vote(request, call);
  } catch (const Error&) {
    // Nothing says whom the call of a thread without an identity would have met.
    return;
  }
  if (const auto& vote_context = request.vote_context)
    std::ignore = gather(*rendezvous_.assembly(), vote_context->topic, vote_context->processes,
                         {.status = cause});
}

void Engine::forfeit_call(const CallOutline& call, std::uint64_t site, const Status& cause) {
  RunRequest request{.is_eager = true, .site = site};
  if (!runs_.is_closed()) forfeit_vote(request, call, cause);
  cluster_.callers().note_throw(request.vote_context.has_value());
}

void Engine::note_local_throw() noexcept {
  if (spread().processes() > 1) cluster_.callers().note_throw(false);
}

Status Engine::watch_for_throw(const RunRequest& request, const Status& failure) {
  if (spread().processes() == 1) return failure;
  Status watched = reworded(failure, failure.message());
  const bool is_local =
      !request.vote_context && !request.is_apart && failure.code() != Code::cancelled;
  const auto note = [weak = weak_from_this(), is_noted = std::make_shared<std::atomic<bool>>()] {
    // A callback may only be passing the failure on, which must not count for its thread.
    if (locals().waits_refused) return note_throw_in_callback();
    if (is_noted->exchange(true)) return;
    if (const auto self = weak.lock()) self->note_local_throw();
  };
  detail::Failure::call_on_throw(watched, is_local ? note : std::function<void()>());
  return watched;
}

void Engine::forfeit(RunRequest& request, const Status& cause) {
  const std::shared_ptr<const GraphData>& graph = request.graph;
  const auto is_known = [&](Device device) { return devices().rank_of(device).has_value(); };
  if (spread().processes() > 1) {
    // Every process refuses such a graph, and none could name its meetings.
    if (!std::ranges::all_of(graph->devices.devices(), is_known)) return;
    forfeit_vote(request, outline_of(*graph, spread(), *variables_), cause);
  }
  if (graph->waits.uses.empty()) return;
  rendezvous_.call([this, graph, cause] {
    for (const WaitGraph::Use& use : graph->waits.uses) {
      rendezvous_.forfeit(rendezvous_.channels().channel_for(graph->waits.meetings[use.meeting]),
                          use.participant, cause);
    }
  });
}

}  // namespace rondo
