// `Runtime::agree`: one outcome for all processes, and a fresh start for those that are out of
// step.

#include <algorithm>

#include "cluster/wire.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

bool are_in_step(const CallProgress& own, const std::vector<Vote>& votes) {
  return std::ranges::all_of(votes, [&](const Vote& vote) {
    WireReader reader(vote.payload);
    return vote.payload.empty() || own.fits({reader.take<std::uint64_t>(),
                                             reader.take<std::uint64_t>(), reader.take<bool>()});
  });
}

// The earlier runs' partners may have been skipped, and they would keep their variables for ever.
void fail_earlier_runs(RunTable& runs, const NumberedCall& agreement) {
  for (const HeldRun& run : runs.hold_all()) {
    const std::optional<VoteContext>& vote_context = run->request().vote_context;
    if (!vote_context || vote_context->thread != agreement.thread ||
        vote_context->agreements >= agreement.agreements)
      continue;
    run->fail({Code::failed_precondition,
               run->name() + " was still pending when Runtime::agree found the processes out of "
                             "step, since a call threw in one of them"});
  }
}

}  // namespace

Future<void> Engine::agree(const Status& outcome) try {
  CallOutline everyone;
  everyone.span(spread().everyone());
  const NumberedCall call = spread().processes() > 1
                                ? cluster_.callers().next_agreement(everyone.process_hash)
                                : NumberedCall{};
  Vote own{.status = outcome};
  WireWriter writer(own.payload);
  writer.put(call.progress.history);
  writer.put(call.progress.local_throws);
  writer.put(call.progress.has_thrown);
  return cluster_.confer(call, "Runtime::agree", own)
      .then([weak = weak_from_this(), call](const std::vector<Vote>& votes) {
        if (const auto self = weak.lock(); self && !are_in_step(call.progress, votes))
          fail_earlier_runs(self->runs_, call);
        check_votes(votes);
      });
} catch (const Error& error) {
  return failed_future<void>(error.status());
}

}  // namespace rondo
