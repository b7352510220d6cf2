// A run's dealings with the rendezvous. Its uses of keys are all numbered as it starts, so who
// meets whom never depends on the order in which nodes become ready.

#include <fmt/core.h>

#include <cstring>
#include <set>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "op/rules.hpp"
#include "runtime/engine.hpp"
#include "runtime/run.hpp"

namespace rondo {
namespace {

std::uint64_t whole_call_of(const Node& node, const RunRequest& request) noexcept {
  const std::optional<Ballot>& ballot = request.ballot;
  const std::optional<Group>& group = node.call->group;
  const bool is_whole = ballot && ballot->thread && group && group->size() == node.placement.size();
  return is_whole ? mix(ballot->topic.scope, ballot->topic.number) | 1 : 0;
}

}  // namespace

void Run::seat_members() {
  for (std::size_t index = 0; index < members_.size(); ++index) {
    const Attendance& attendance = plan_.collectives[index];
    const Job& job = plan_.jobs[attendance.job];
    CollectiveMember& member = members_[index];
    member.owner = this;
    member.job = attendance.job;
    member.meeting = attendance.meeting;
    member.channel = attendance.channel;
    member.seat = attendance.seat;
    member.call = attendance.call;
    if (attendance.span) member.span = &attendance.span;
    member.expected = attendance.call->kind == CollectiveKind::receive
                          ? plan_.slots[job.results.first].type
                          : nullptr;
    member.label = plan_.labels[job.node];
    member.allocator = &job.device->host_allocator();
    member.gpu = job.device->gpu();
    member.ended = collective_ended;
  }
}

void Run::enrol() noexcept {
  for (CollectiveMember& member : members_) {
    if (!member.channel) continue;
    member.whole_call = whole_call_of(plan_.graph->nodes[plan_.jobs[member.job].node], *request_);
    engine_.rendezvous().enrol(member);
  }
  is_enrolled_ = true;
  if (request_->ballot) join_ballot();
  if (failed()) return abandon();
  if (has_keys()) engine_.watchdog().note_change();
}

// A private instance in one process needs no help: all its members are this run's, and will come.
void Run::abandon() noexcept {
  if (!is_enrolled_) return;
  plead();
  for (const CollectiveMember& member : members_) {
    if ((member.channel || member.span != nullptr) && plan_.jobs[member.job].device->is_local())
      engine_.rendezvous().abandon(member, cause_);
  }
}

void Run::join_collective(const Job& job) noexcept {
  CollectiveMember& member = members_[job.detail];
  const auto inputs = job.inputs.of(plan_.input_slots);
  member.status = failed() ? cause_ : Status();
  if (!inputs.empty()) member.input = slots_[inputs[0]].tensor;
  // It only tells another process that a node has ended.
  if (inputs.empty() && member.expected == nullptr) member.input = Tensor(DType::u8, {0});
  if (inputs.size() > 1) member.lengths = slots_[inputs[1]].tensor;
  release_values(job);
  if (member.channel && member.call->kind == CollectiveKind::send) keep_parcel_from_host(member);
  engine_.rendezvous().arrive(member);
}

// What is sent may outlive the run, after which the host may write to what it fed or fetched.
void Run::keep_parcel_from_host(CollectiveMember& member) noexcept try {
  if (failed() || Buffer::is_borrowed(member.input) || Buffer::claim(member.input, Holder::state))
    return;
  member.input = plan_.jobs[member.job].device->duplicate(member.input);
} catch (...) {
  fail(member.cite(caught_status()));
  member.status = cause_;
}

void Run::collective_ended(Member& member) noexcept {
  static constexpr auto resume = [](Task& task) noexcept {
    auto& ended = static_cast<CollectiveMember&>(task);
    Run& self = *ended.owner;
    self.take_results(ended);
    self.jobs_[ended.job].work ? self.pause_for_work(ended.job)
                               : self.resume_after(self.plan_.jobs[ended.job]);
  };
  const auto& ended = static_cast<CollectiveMember&>(member);
  ended.owner->plan_.jobs[ended.job].device->mailbox().post(member, [](Task& message) noexcept {
    static_cast<CollectiveMember&>(message).owner->scheduler_.spawn(message, resume);
  });
}

void Run::take_results(CollectiveMember& member) noexcept {
  if (!member.status.ok()) fail(member.status);
  try {
    if (member.expected != nullptr && member.output) return take_parcel(member);
    if (request_->ballot && member.output) check_planned_type(member);
    if (member.gpu != nullptr && member.lengths)
      member.lengths = member.gpu->upload(member.lengths);
  } catch (const Error& error) {
    fail(member.cite(with_context(to_string(member.device()), error.status())));
  }
  const Stretch results = plan_.jobs[member.job].results;
  for (Index result = 0; result < results.count; ++result) {
    Tensor value = std::move(result == 0 ? member.output : member.lengths);
    const Index slot = results.first + result;
    if (plan_.slots[slot].readers != 0) slots_[slot].tensor = std::move(value);
  }
  member.output.reset();
}

// A process plans with the shapes that it was fed itself, and the nodes that follow rely on them.
void Run::check_planned_type(const CollectiveMember& member) const {
  const Stretch results = plan_.jobs[member.job].results;
  if (results.count == 0) return;
  const TensorType& planned = *plan_.slots[results.first].type;
  if (compatible(planned.shape, member.output.shape())) return;
  refuse(
      "it gives {}, but from this process's feeds it would give {}; feed every process the shapes "
      "of all the members",
      to_string(member.output.type()), to_string(planned));
}

void Run::take_parcel(CollectiveMember& member) {
  const Tensor parcel = std::move(member.output);
  const Index slot = plan_.jobs[member.job].results.first;
  if (plan_.slots[slot].readers == 0) return;
  if (member.gpu != nullptr || parcel.card() || !Buffer::is_borrowed(parcel))
    return move_to(member.gpu, member.job, parcel);
  // The sender wants its memory back, however long this value lives.
  Tensor& copy = slots_[slot].tensor = member.allocator->allocate(parcel.type());
  std::memcpy(copy.mutable_data(), parcel.data(), parcel.bytes());
}

bool Run::may_wait() const noexcept { return !failed() && (is_enrolled_ || !has_keys()); }

RehearsedRun Run::rehearsed() const {
  RehearsedRun waits{.graph = plan_.graph, .spans_processes = request_->ballot.has_value()};
  for (std::size_t use = 0; use < variables_.size(); ++use) {
    if (variables_[use].takes_turn)
      waits.turns.insert(&plan_.variable_uses[use].variable->options());
  }
  for (const CollectiveMember& member : members_) {
    if (member.channel) waits.instances.push_back({member.key.scope, member.key.number});
  }
  return waits;
}

std::vector<std::string> Run::describe_waits() const {
  constexpr std::size_t most_waits = 16;
  std::vector<std::string> waits;
  std::set<const void*> seen;
  const auto is_new = [&](const void* what) {
    return waits.size() < most_waits && seen.insert(what).second;
  };
  for (const CollectiveMember& member : members_) {
    const Instance* const instance = engine_.rendezvous().find(member.key);
    if (instance != nullptr && instance->waiting[member.seat] == &member && is_new(instance)) {
      waits.push_back(describe(*instance, scheduler_.now()));
    }
  }
  for (std::size_t use = 0; use < claims_.size(); ++use) {
    const VariableOptions& variable =
        plan_.variable_uses[plan_.copy_uses[use].variable].variable->options();
    if (claims_[use].is_waiting.load(std::memory_order_relaxed) && is_new(&variable)) {
      waits.push_back(fmt::format("an earlier run to finish with variable \"{}\"", variable.name));
    }
  }
  return waits;
}

}  // namespace rondo
