#include "healing/simulated_view.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "processes/fanouts.hpp"
#include "program/healing/device_shares.hpp"
#include "program/healing/next_move.hpp"
#include "runtime/job_services.hpp"
#include "runtime/process/cluster.hpp"
#include "simulator.hpp"
#include "violation.hpp"

namespace rondo::stress {
namespace {

using namespace std::chrono_literals;

// Longer than the time until a first snapshot is due.
constexpr Duration hold_up = 25ms;
constexpr Duration longest_view = 120s;

World connect_members(SimulatedJob& job, const JobView& view, std::shared_ptr<Scheduler> clock) {
  Random& random = job.random;
  const RuntimeOptions options{.devices = job.program.program.devices(),
                               .log_level = LogLevel::off,
                               .devices_per_process = device_shares(view, job.first_shares),
                               .peer_timeout = job.rules.peer_timeout};
  const std::vector<std::uint32_t> hosts = random_hosts(view.members.size(), random);
  const CollectiveTuning tuning{.offered_bytes = random.pick<std::size_t>({0, 1 << 14}),
                                .vote_fanout = random_fanout(random)};
  return {random.bits(), std::move(clock), std::vector(view.members.size(), options), tuning, {},
          hosts};
}

}  // namespace

SimulatedView::SimulatedView(SimulatedJob& job, JobView view)
    : job_(job),
      view_(std::move(view)),
      clock_(make_simulator(job.random.bits(), Submitters::callbacks)),
      world_(connect_members(job, view_, clock_)),
      slice_(job.random.pick<Duration>({40us, 150us, 600us})) {
  plan_faults();
  for (const ProcessId id : view_.members) {
    Member& member = members_.emplace_back(job.processes[id], members_.size());
    if (!member.process.member.look_for_admission() ||
        member.process.member.view().number != view_.number)
      throw Violation("two sides", fmt::format("process {} is in another view", id));
    Runtime& runtime = world_[member.place];
    JobServices(runtime).cluster().member() = member.process.member;
    member.process.memory->regroup = member.regroup.get_token();
    member.prepared =
        prepare_program(job.program.program, runtime, job.options, member.process.memory);
  }
}

// They are never more than the job must survive.
void SimulatedView::plan_faults() {
  if (job_.faults_left == 0) return;
  --job_.faults_left;
  Random& random = job_.random;
  const std::size_t size = world_.size();
  const std::size_t half = (size - view_.newcomers) / 2;
  const std::size_t most_kills = job_.rules.has_launcher ? size - 1 : half;
  fault_ = random.pick({Fault::kill, Fault::kill, Fault::kill, Fault::kill, Fault::join,
                        job_.rules.has_launcher ? Fault::freeze : Fault::cut_off});
  if ((fault_ == Fault::kill ? most_kills : half) == 0) fault_ = Fault::join;
  slices_to_fault_ = random.below(random.pick<std::size_t>({3, 20}));
  if (fault_ != Fault::kill) return;
  const std::size_t sends = (size - 1) * random.pick<std::size_t>({6, 30, 60, 90});
  for (std::size_t left = random.one_in(4) ? 1 + random.below(most_kills) : 1; left > 0; --left) {
    const std::size_t victim = random.below(size);
    world_.network().kill(victim, random.below(sends));
  }
  fault_ = random.one_in(4) ? Fault::join : Fault::none;
}

void SimulatedView::strike() {
  const Fault fault = std::exchange(fault_, Fault::none);
  Member& victim = job_.random.pick(members_);
  if (fault == Fault::join) {
    const ProcessId id = job_.record.claim_id(view_, std::to_string(job_.processes.size()));
    job_.processes.emplace_back(JobMember(job_.record, view_, id, ""));
    job_.record.note_ready(id);
    job_.story += fmt::format("\n  process {} asks to join", id);
    job_.coverage.count(Section::healing_faults, "join");
  } else if (fault == Fault::cut_off) {
    world_.network().cut_off(victim.place);
    awaits_timeout_ = has_cut_off_ = true;
    tell(victim, "is cut off");
    job_.coverage.count(Section::healing_faults, "cut-off");
  } else if (fault == Fault::freeze) {
    const Duration time = job_.rules.peer_timeout * job_.random.between(2, 8) / 4;
    world_.stall(victim.place, time);
    victim.wakes_at = clock_->now() + time;
    awaits_timeout_ = true;
    tell(victim, fmt::format("freezes for {} s", to_seconds(time)));
    job_.coverage.count(Section::healing_faults, "freeze");
  }
}

void SimulatedView::play() {
  const Instant start = clock_->now();
  const auto is_over = [](const Member& member) { return member.stage == Stage::over; };
  while (!std::ranges::all_of(members_, is_over)) {
    if (slices_to_fault_-- == 0) strike();
    pass_time();
    const std::size_t first = job_.random.below(members_.size());
    for (std::size_t turn = 0; turn < members_.size(); ++turn)
      advance(members_[(first + turn) % members_.size()]);
    if (members_[0].stage == Stage::running &&
        job_.processes.size() > view_.founders + view_.admitted.size())
      members_[0].regroup.request_stop();
    if (clock_->now() - start < longest_view) continue;
    throw Violation("endless job", fmt::format("the member at place {} is stuck",
                                               std::ranges::find_if_not(members_, is_over)->place));
  }
  job_.time_passed += clock_->now() - start;
}

// Snapshots are due by the clock, and a step takes next to none of it unless a member is held up.
void SimulatedView::pass_time() {
  const Member& slow = job_.random.pick(members_);
  const auto is_changing = [](const Member& member) { return member.stage == Stage::changing; };
  if (awaits_timeout_ || std::ranges::all_of(members_, is_changing)) return sleep(hold_up);
  if (has_started_ && job_.random.one_in(2)) {
    world_.stall(slow.place, hold_up);
    sleep(hold_up);
  }
  sleep(slice_);
}

void SimulatedView::sleep(Duration time) {
  const auto promise = std::make_shared<Promise<void>>(nullptr, clock_);
  const Future<void> over = promise->future();
  clock_->call_at(clock_->now() + time, [promise] { promise->set_value(); });
  over.get();
}

void SimulatedView::advance(Member& member) {
  if (!member.is_dead && world_.network().is_dead(member.place)) note_death(member);
  if (clock_->now() < member.wakes_at) return;
  if (member.stage == Stage::preparing && member.prepared->agreed.ready()) {
    const Status outcome = member.prepared->agreed.wait();
    outcome.ok() && !member.is_dead ? start(member) : end_attempt(member, outcome);
    member.prepared.reset();
  } else if (member.stage == Stage::running && member.result->ready()) {
    if (const Status outcome = member.result->wait(); !outcome.ok())
      return end_attempt(member, outcome);
    if (const std::optional<std::string> wrong = job_.program.difference(member.result->get()))
      throw Violation("wrong result", *wrong);
    member.concluded = world_[member.place].agree({});
    member.stage = Stage::concluding;
  } else if (member.stage == Stage::concluding && member.concluded->ready()) {
    end_attempt(member, member.concluded->wait());
  } else if (member.stage == Stage::changing) {
    change_view(member);
  }
}

void SimulatedView::note_death(Member& member) {
  constexpr std::array names{"kill in handover", "kill in a run", "kill at the end",
                             "kill in a view change", "kill in a view change"};
  job_.coverage.count(Section::healing_faults, names.at(static_cast<std::size_t>(member.stage)));
  tell(member, "is killed");
  member.is_dead = true;
  if (job_.rules.has_launcher) job_.record.note_gone(member.process.member.id(), "was killed");
  if (member.stage == Stage::changing) member.stage = Stage::over;
}

void SimulatedView::start(Member& member) {
  SimulatedProcess& process = member.process;
  const std::vector<HeldState>& states = process.memory->holdings.states;
  if (!states.empty()) handed_runs_ = states[0].runs;
  process.handed_runs = handed_runs_.value_or(0);
  const std::span<const Device> devices =
      JobServices(world_[member.place]).cluster().spread().devices_of(member.place);
  process.devices.assign(devices.begin(), devices.end());
  if (devices.empty()) job_.coverage.count(Section::healing_faults, "a process with no device");
  process.has_started = has_started_ = true;
  member.result = member.prepared->start();
  member.stage = Stage::running;
}

void SimulatedView::end_attempt(Member& member, const Status& outcome) {
  const bool has_started_here = member.stage != Stage::preparing;
  member.stage = Stage::over;
  if (member.is_dead) return;
  tell(member, outcome.ok() ? "is done" : "fails: " + outcome.message());
  SimulatedProcess& process = member.process;
  Link* const link = link_of(member);
  const NextMove move =
      next_move(view_, member.place, outcome, link != nullptr && link->is_lost(), has_started_here);
  if (move == NextMove::end_job) return process.member.end_job({outcome, process.has_started});
  if (move == NextMove::withdraw)
    return job_.record.note_gone(process.member.id(), "could not join: " + outcome.message());
  if (link != nullptr) link->lose(outcome);
  member.change.emplace(process.member, job_.rules,
                        Setback{outcome, has_started_here, process.has_started}, job_time());
  member.stage = Stage::changing;
}

void SimulatedView::change_view(Member& member) {
  Link* const link = link_of(member);
  const std::optional<std::vector<PeerNews>> news =
      link != nullptr ? link->poll_for_news() : std::vector<PeerNews>();
  if (!news || !member.change->step(job_time(), *news)) return;
  member.stage = Stage::over;
  const std::optional<JobEnding>& ending = member.process.member.view().ending;
  if (!ending) return;
  tell(member, "ends: " + ending->status.message());
  const std::optional<JobView> next = job_.record.view(view_.number + 1);
  const bool may_be_left_out =
      has_cut_off_ || member.wakes_at != Instant() || view_.is_newcomer(member.place);
  if (!may_be_left_out && !(next && next->ending))
    throw Violation("healthy process lost", ending->status.message());
}

Link* SimulatedView::link_of(const Member& member) const {
  return JobServices(world_[member.place]).cluster().link();
}

void SimulatedView::tell(const Member& member, std::string_view event) const {
  job_.story += fmt::format("\n  process {} {}", member.process.member.id(), event);
}

}  // namespace rondo::stress
