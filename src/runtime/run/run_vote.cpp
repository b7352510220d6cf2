#include "runtime/run/run_vote.hpp"

#include <algorithm>
#include <map>

#include "cluster/wire.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "runtime/engine.hpp"

namespace rondo {

namespace {

WireReader after_stamp(const Vote& vote) {
  WireReader reader(vote.payload);
  if (!vote.payload.empty()) reader.take<Stamp>();
  return reader;
}

}  // namespace

void RunVote::open() noexcept {
  is_mismatched_ = false;
  unready_.store(owner->binding().last_segments > 0 ? 2 : 1, std::memory_order_relaxed);
}

void RunVote::join() noexcept {
  Assembly& assembly = *owner->engine.rendezvous().assembly();
  topic_ = &assembly.join(owner->request().vote_context->topic,
                          owner->request().vote_context->processes, *this);
  assembly.review(*topic_);
  count_ready();
}

void RunVote::report_failure() noexcept {
  if (topic_ != nullptr)
    owner->engine.rendezvous().assembly()->request_abort(*topic_, owner->cause());
}

void RunVote::on_trouble(Topic& topic) noexcept { owner->fail(topic.trouble); }

void RunVote::count_ready() noexcept {
  // Pairs with itself: the vote comes after all that the jobs did.
  if (unready_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  // Whatever fails the run from here on is too late, unless another process votes for it.
  own_vote_.status = owner->cause();
  own_vote_.payload.clear();
  WireWriter writer(own_vote_.payload);
  writer.put(owner->request().vote_context->stamp);
  own_vote_.status.ok() ? write_outputs(writer) : write_updates(writer);
  owner->add_hold();
  owner->engine.rendezvous().post(*this, [](Task& message) noexcept {
    auto& self = static_cast<RunVote&>(message);
    Assembly& assembly = *self.owner->engine.rendezvous().assembly();
    if (self.topic_ != nullptr && !self.topic_->has_voted) {
      self.topic_->payload.swap(self.own_vote_.payload);
      assembly.vote(*self.topic_, self.own_vote_.status);
    }
    self.owner->let_go();
  });
}

void RunVote::on_decided(Topic& topic) noexcept {
  topic_ = nullptr;
  verdict_ = verdict_of(topic.votes);
  std::swap(votes_, topic.votes);
  if (const Status difference = compare_stamps(); !difference.ok()) {
    is_mismatched_ = true;
    if (verdict_.ok()) verdict_ = difference;
  }
  owner->turns.count_write();
  owner->let_go();
}

std::optional<HostCall> RunVote::host_call() const {
  const std::optional<std::uint64_t>& thread = owner->request().vote_context->thread;
  if (!thread) return std::nullopt;
  const GraphData& graph = *owner->plan.written;
  const auto node =
      std::ranges::find_if(graph.nodes, [](const Node& each) { return !each.op->is_feed; });
  if (owner->request().is_eager && node != graph.nodes.end())
    return HostCall{*thread, describe(*node)};
  return HostCall{*thread,
                  fmt::format("a run of {} with {}",
                              graph.name.empty() ? "a graph" : "graph \"" + graph.name + '"',
                              counted(graph.nodes.size(), "node"))};
}

// A process that refused the run unseen has no stamp.
Status RunVote::compare_stamps() const {
  if (!owner->request().vote_context->thread) return {};
  std::optional<std::uint32_t> first;
  Stamp standard;
  const auto stamp_of = [](const Vote& vote) { return WireReader(vote.payload).take<Stamp>(); };
  // One that has thrown is compared with all the others, whichever comes first.
  for (const VoteRange& range : votes_) {
    if (range.payload.empty()) continue;
    const Stamp stamp = stamp_of(range);
    if (first && !stamp.progress.has_thrown) continue;
    first = stamp.progress.has_thrown ? range.last : range.first;
    standard = stamp;
  }
  for (const VoteRange& range : votes_) {
    if (!first || range.payload.empty()) continue;
    const std::uint32_t process = range.first;
    const std::string_view difference = standard.difference_from(stamp_of(range));
    if (difference.empty()) continue;
    return {Code::failed_precondition,
            fmt::format("{}: processes {} and {} {}", host_call()->text, std::min(*first, process),
                        std::max(*first, process), difference)};
  }
  return {};
}

void RunVote::write_outputs(WireWriter& writer) const {
  const Ensemble* const ensemble = owner->request().strand.ensemble.get();
  writer.put(ensemble != nullptr && ensemble->stop_here.stop_requested());
  for (std::size_t index = owner->request().strand.first_shared_output;
       index < owner->plan.outputs.size(); ++index) {
    for (const auto& [slot, device] : owner->plan.outputs[index]) {
      if (owner->engine.spread().is_local(device)) writer.put_tensor(owner->values[slot]);
    }
  }
}

void RunVote::read_outputs(Outputs& outputs) const {
  for (const Vote& vote : votes_) {
    if (after_stamp(vote).take<bool>())
      owner->request().strand.ensemble->stop_everywhere.request_stop();
  }
  // By process.
  std::map<std::size_t, WireReader> readers;
  for (std::size_t index = owner->request().strand.first_shared_output; index < outputs.size();
       ++index) {
    for (Component& part : outputs[index]) {
      if (part.tensor) continue;
      const std::size_t process = owner->engine.spread().process_of(part.device);
      const auto [reader, is_new] =
          readers.try_emplace(process, after_stamp(*votes_.find(process)));
      if (is_new) reader->second.take<bool>();
      part.tensor = reader->second.take_tensor();
    }
  }
}

void RunVote::write_updates(WireWriter& writer) const {
  for (const VariableUse& variable : owner->plan.variable_uses) {
    for (const Stretch& jobs : variable.writers) writer.put(owner->turns.writes_made(jobs));
  }
}

// Another process that voted for the run made all its updates. One that refused it unseen counts as
// having made none, and marks its own copies if it makes some after all.
void RunVote::weigh_writes() noexcept {
  const std::vector<Vote> votes = Votes(votes_).take_by_process(
      owner->request().vote_context->processes, owner->engine.spread().processes());
  std::vector<WireReader> readers;
  readers.reserve(votes.size());
  for (const Vote& vote : votes) readers.push_back(after_stamp(vote));
  const std::size_t own = owner->engine.spread().process();
  owner->turns.weigh_writes(verdict_, [&](const Stretch& jobs) {
    Turns::Updates updates{owner->turns.writes_made(jobs), jobs.count};
    for (const Job& job : jobs.of(owner->plan.jobs))
      updates.made += !job.device->is_local() && votes[job.device->process()].status.ok() ? 1 : 0;
    for (std::size_t process = 0; process < votes.size(); ++process) {
      // A process with other ops counts other nodes.
      const bool has_count = readers[process].rest().size() >= sizeof(std::ptrdiff_t);
      if (process != own && !votes[process].status.ok() && has_count)
        updates.made += readers[process].take<std::ptrdiff_t>();
    }
    return updates;
  });
}

}  // namespace rondo
