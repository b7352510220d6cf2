#include "runtime/device/exchanges.hpp"

#include <fmt/core.h>

#include <cstring>
#include <set>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "op/rules.hpp"
#include "runtime/device/transfers.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

std::uint64_t whole_call_of(const Node& node, const RunRequest& request) noexcept {
  const std::optional<VoteContext>& vote_context = request.vote_context;
  const std::optional<Group>& group = node.call->group;
  const bool is_whole =
      vote_context && vote_context->thread && group && group->size() == node.placement.size();
  return is_whole ? mix(vote_context->topic.scope, vote_context->topic.number) | 1 : 0;
}

}  // namespace

Exchanges::Exchanges(Run& run)
    : run_(run),
      members_(run.plan.collectives.size()),
      enrolment_{{}, &run},
      abandonment_{{}, &run} {
  for (std::size_t index = 0; index < members_.size(); ++index) {
    const CollectiveJob& collective = run_.plan.collectives[index];
    const Job& job = run_.plan.jobs[collective.job];
    RunMember& member = members_[index];
    member.owner = &run;
    member.job = collective.job;
    member.meeting = collective.meeting;
    member.channel = collective.channel;
    member.participant = collective.participant;
    member.call = collective.call;
    if (collective.span) member.span = &collective.span;
    member.label = run_.plan.labels[job.node];
    member.allocator = &job.device->host_allocator();
    member.gpu = job.device->gpu();
    member.ended = [](Member& ended) noexcept {
      const auto& own = static_cast<RunMember&>(ended);
      own.owner->plan.jobs[own.job].device->receive(own.owner->segment_of(own.job));
    };
  }
}

void Exchanges::open() noexcept {
  const std::uint64_t scope = members_.empty() ? 0 : run_.engine.rendezvous().new_scope();
  const std::optional<VoteContext>& vote_context = run_.request().vote_context;
  const std::uint64_t common_scope =
      vote_context ? mix(vote_context->topic.scope, vote_context->topic.number) : 0;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    RunMember& member = members_[index];
    member.key = {scope, run_.plan.collectives[index].number};
    member.topic = {common_scope, run_.plan.collectives[index].number};
    if (member.call->kind == CollectiveKind::receive)
      member.expected = run_.binding().types[run_.plan.jobs[member.job].results.first];
  }
  is_enrolled_ = false;
}

bool Exchanges::has_keys() const noexcept { return !run_.plan.written->waits.uses.empty(); }

template <void (Exchanges::*Handle)() noexcept>
void Exchanges::post(RunTask& message) noexcept {
  if (!has_keys() && !run_.request().vote_context) return;
  run_.add_hold();
  run_.engine.rendezvous().post(message, [](Task& posted) noexcept {
    Run& run = *static_cast<RunTask&>(posted).owner;
    (run.exchanges.*Handle)();
    run.let_go();
  });
}

void Exchanges::start() noexcept { post<&Exchanges::enrol>(enrolment_); }

// This message may overtake the one that starts the wait, whose handler then sees the failure.
void Exchanges::end_waits() noexcept { post<&Exchanges::abandon>(abandonment_); }

void Exchanges::enrol() noexcept {
  for (RunMember& member : members_) {
    if (!member.channel) continue;
    member.whole_call =
        whole_call_of(run_.plan.graph->nodes[run_.plan.jobs[member.job].node], run_.request());
    run_.engine.rendezvous().enrol(member);
  }
  is_enrolled_ = true;
  if (run_.request().vote_context) run_.vote.join();
  if (run_.failed()) return abandon();
  if (has_keys()) run_.engine.watchdog().note_change();
}

// A private instance in one process needs no help: all its members are this run's, and will come.
void Exchanges::abandon() noexcept {
  if (!is_enrolled_) return;
  run_.vote.report_failure();
  for (const RunMember& member : members_) {
    if ((member.channel || member.span != nullptr) && run_.plan.jobs[member.job].device->is_local())
      run_.engine.rendezvous().abandon(member, run_.cause());
  }
}

bool Exchanges::join(const Job& job) noexcept {
  RunMember& member = members_[job.detail];
  const auto inputs = job.inputs.of(run_.plan.input_slots);
  member.status = run_.cause();
  if (!inputs.empty()) member.input = run_.values[inputs[0]];
  // A send without an input only tells another process that a node has ended.
  if (inputs.empty() && member.expected == nullptr) member.input = Tensor(DType::u8, {0});
  if (inputs.size() > 1) member.lengths = run_.values[inputs[1]];
  run_.values.release(job);
  if (try_standing(member)) return true;
  if (member.channel && member.call->kind == CollectiveKind::send)
    keep_send_buffer_from_host(member);
  if (member.input.card() && member.call->kind != CollectiveKind::send) mark_input_ready(member);
  run_.engine.rendezvous().arrive(member);
  return false;
}

// A use of a key was numbered at the rendezvous as the run started, and so must end there.
bool Exchanges::try_standing(RunMember& member) noexcept try {
  if (member.channel || member.gpu != nullptr || !member.status.ok()) return false;
  Rendezvous& rendezvous = run_.engine.rendezvous();
  if (member.arrivals == 1) {
    member.board = rendezvous.board_for(*member.meeting,
                                        member.span != nullptr ? member.span->get() : nullptr);
  }
  if (member.arrivals < 2) ++member.arrivals;
  if (!member.board || member.input.card()) return false;
  const std::uint64_t ticket =
      mix(member.span != nullptr ? member.topic.scope : ~member.key.scope, member.key.number);
  const Signature signature = member.signature();
  const std::optional<TensorType> result =
      member.backoff.allows(ticket) ? standing_result(*member.board, member.participant, signature)
                                    : std::nullopt;
  if (!result) return false;
  const CollectiveKind kind = member.call->kind;
  const bool is_in_place = kind == CollectiveKind::barrier || member.is_root() ||
                           (kind != CollectiveKind::all_gather &&
                            kind != CollectiveKind::reduce_scatter && member.input.is_unique());
  Tensor output = is_in_place ? member.input : member.allocate(*result);
  const bool has_met = rendezvous.try_standing(
      *member.board,
      {member.participant, ticket, signature, member.input.data(), output.mutable_data()},
      member.meeting->key, 0);
  member.backoff.note(has_met);
  if (!has_met) return false;
  member.input.reset();
  member.output = std::move(output);
  return true;
} catch (...) {
  // The rendezvous asks for that memory again, and tells every member if there is none.
  return false;
}

void Exchanges::mark_input_ready(RunMember& member) noexcept try {
  member.is_input_free = member.input.is_unique();
  member.input_ready = member.gpu->compute().record();
} catch (...) {
  run_.fail(member.cite(caught_status()));
  member.status = run_.cause();
}

// What is sent may outlive the run, after which the host may write to what it fed or fetched.
void Exchanges::keep_send_buffer_from_host(RunMember& member) noexcept try {
  if (run_.failed() || Buffer::is_borrowed(member.input) ||
      Buffer::claim(member.input, Holder::state))
    return;
  member.input = run_.plan.jobs[member.job].device->duplicate(member.input);
} catch (...) {
  run_.fail(member.cite(caught_status()));
  member.status = run_.cause();
}

void Exchanges::take_results(const Job& job) noexcept {
  RunMember& member = members_[job.detail];
  if (!member.status.ok()) run_.fail(member.status);
  try {
    if (member.expected != nullptr && member.output) return take_send_buffer(member);
    if (run_.request().vote_context && member.output) check_planned_type(member);
    if (member.gpu != nullptr && member.lengths)
      member.lengths = member.gpu->upload(member.lengths);
  } catch (const Error& error) {
    run_.fail(member.cite(with_context(to_string(member.device()), error.status())));
  }
  const Stretch results = job.results;
  for (Index result = 0; result < results.count; ++result) {
    Tensor value = std::move(result == 0 ? member.output : member.lengths);
    const Index slot = results.first + result;
    if (run_.plan.slots[slot].readers != 0) run_.values[slot] = std::move(value);
  }
  member.output.reset();
}

// A process plans with the shapes that it was fed itself, and the nodes that follow rely on them.
void Exchanges::check_planned_type(const RunMember& member) const {
  const Stretch results = run_.plan.jobs[member.job].results;
  if (results.count == 0) return;
  const TensorType& planned = *run_.binding().types[results.first];
  if (compatible(planned.shape, member.output.shape())) return;
  refuse(
      "it gives {}, but from this process's feeds it would give {}; feed every process the shapes "
      "of all the members",
      to_string(member.output.type()), to_string(planned));
}

void Exchanges::take_send_buffer(RunMember& member) {
  const Tensor send_buffer = std::move(member.output);
  const Index slot = run_.plan.jobs[member.job].results.first;
  if (run_.plan.slots[slot].readers == 0) return;
  if (member.gpu != nullptr || send_buffer.card() || !Buffer::is_borrowed(send_buffer))
    return move_to(member.gpu, run_, member.job, send_buffer);
  // The sender wants its memory back, however long this value lives.
  Tensor& copy = run_.values[slot] = member.allocator->allocate(send_buffer.type());
  std::memcpy(copy.mutable_data(), send_buffer.data(), send_buffer.bytes());
}

bool Exchanges::may_wait() const noexcept {
  return !run_.failed() && (is_enrolled_ || !has_keys());
}

std::vector<InstanceName> Exchanges::instances() const {
  std::vector<InstanceName> names;
  for (const RunMember& member : members_) {
    if (member.channel) names.push_back({member.key.scope, member.key.number});
  }
  return names;
}

void Exchanges::describe_waits(std::vector<std::string>& lines, std::size_t most) const {
  std::set<const Instance*> seen;
  for (const RunMember& member : members_) {
    const Instance* const instance = run_.engine.rendezvous().find(member.key);
    if (instance != nullptr && instance->waiting[member.participant] == &member &&
        lines.size() < most && seen.insert(instance).second) {
      lines.push_back(describe(*instance, run_.scheduler.now()));
    }
  }
}

}  // namespace rondo
