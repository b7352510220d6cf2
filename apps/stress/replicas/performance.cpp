#include "replicas/performance.hpp"

#include <ranges>
#include <thread>

#include "violation.hpp"

namespace rondo::stress {
namespace {

Status injected() { return {Code::unavailable, std::string(injected_message)}; }

}  // namespace

Performance::Performance(Theatre& theatre, std::size_t step)
    : theatre_(theatre),
      step_(theatre.plot.steps[step]),
      team_(theatre.groups[step_.team]),
      attached_(theatre.groups[0].size()),
      replicas_(attached_.size()),
      cue_({}, theatre.scheduler),
      cued_(cue_.future()) {
  for (const Collective& collective : step_.collectives) {
    const Answers& answers = answers_.emplace_back(collective, static_cast<std::int64_t>(step));
    const bool is_victim = has_victim(step_.fault) && collective.node.id == step_.victim;
    std::deque<RankCall>& rank_calls = rank_calls_.emplace_back();
    for (const Part& part : collective.parts) {
      const Fault flaw = is_victim && part.device == step_.culprit ? step_.fault : Fault::none;
      rank_calls.emplace_back(collective, rank_calls.size(), answers, flaw,
                              theatre.plot.keeps_poison, theatre.rig.simulated_card(part.device));
    }
  }
}

void Performance::play() {
  if (step_.is_on_fibers) return play_on_fibers();
  // A thread that attached later could find the Runtime gone.
  if (step_.fault == Fault::shutdown) {
    for (const Device device : team_.devices()) replica(device.index);
  }
  theatre_.plot.threads > 0 ? play_on_threads() : act([](int) { return true; });
  disband();
  const bool was_aborted = step_.fault == Fault::abort || step_.fault == Fault::raise;
  if (was_aborted && !step_.abort_barrier) theatre_.runtime->reset(team_);
}

void Performance::play_on_fibers() {
  std::optional all = theatre_.runtime->replicate(team_, [this](Replica& self) {
    const int own = self.device().index;
    replicas_[own] = &self;
    act([&](int device) { return device == own; });
    leave(own);
  });
  act([&](int device) { return is_outsider(device); });
  if (step_.fault == Fault::shutdown || step_.fault >= Fault::cancel_replicate) cued_.get();
  if (step_.fault == Fault::shutdown) theatre_.runtime.reset();
  if (step_.fault == Fault::cancel_replicate) all->cancel();
  if (step_.fault != Fault::drop_replicate) outcome_ = all->wait();
  all.reset();
  disband();
}

void Performance::play_on_threads() {
  std::vector<std::jthread> threads;
  for (const Device own : team_.devices()) {
    threads.emplace_back([this, own] {
      act([&](int device) { return device == own.index; });
      leave(own.index);
    });
  }
  act([&](int device) { return is_outsider(device); });
}

void Performance::act(FunctionRef<bool(int)> picks) {
  for (const Move& move : step_.moves) {
    if (picks(move.device)) make(move);
  }
}

void Performance::make(const Move& move) {
  switch (move.kind) {
    case Move::Kind::start:
      return start(move);
    case Move::Kind::wait:
      return rank_call(*move.collective, move.device).wait();
    case Move::Kind::poll:
      return static_cast<void>(
          rank_call(*move.collective, move.device).future().wait_for(move.time));
    case Move::Kind::pause: {
      Scheduler& scheduler = *theatre_.scheduler;
      const auto over = std::make_shared<Promise<void>>(nullptr, theatre_.scheduler);
      const Future<void> future = over->future();
      scheduler.call_at(scheduler.now() + move.time, [over] { over->set_value(); });
      // The pause is broken off if the team stops.
      return static_cast<void>(future.wait());
    }
    case Move::Kind::yield:
      return is_outsider(move.device) ? std::this_thread::yield() : replica(move.device).yield();
    case Move::Kind::linger:
      if (!cued_.wait().ok()) throw Violation("hang", "the culprit's call should have ended");
      return;
    case Move::Kind::detach:
      return leave(move.device);
    case Move::Kind::offend:
      return offend(move);
  }
}

void Performance::start(const Move& move) {
  const Collective& collective = step_.collectives[*move.collective];
  const Part& part = collective.parts[*collective.participant_of(move.device)];
  const Group& group = theatre_.groups[collective.group];
  RankCall& own = rank_call(*move.collective, move.device);
  if (part.form == Form::graph) return own.start_as_graph(*theatre_.runtime, group);
  own.start(replica(move.device), group,
            part.after ? &rank_call(*part.after, move.device) : nullptr);
  if (step_.straggler && move.collective == step_.victim && move.device == step_.culprit)
    own.future().on_ready([this] { cue_.set_value(); });
}

void Performance::offend(const Move& move) {
  switch (step_.fault) {
    case Fault::drop:
      return rank_call(*move.collective, move.device).drop();
    case Fault::cancel:
      return rank_call(*move.collective, move.device).future().cancel();
    case Fault::abort:
      return replica(move.device).abort(injected());
    case Fault::raise:
      if (step_.is_on_fibers) return raise();
      try {
        replica(move.device);
        return raise();
      } catch (const Error&) {
        // This is ignored: the thread has left, and its peers must learn so from the runtime.
        return;
      }
    case Fault::early_return:
      return;
    default:
      if (!step_.is_on_fibers) return theatre_.runtime.reset();
      cue_.set_value();
      // Only the stopping of the team ends this wait.
      const Promise<void> never;
      static_cast<void>(never.future().wait());
  }
}

// The culprit's futures, and an attached thread's Replica, end as locals would.
void Performance::raise() {
  struct Unwinding {
    ~Unwinding() { performance.leave(performance.step_.culprit); }
    Performance& performance;
  } const unwinding{*this};
  throw Error(injected());
}

// The latest first: a call that a callback makes holds a copy of the future that it follows.
void Performance::leave(int device) {
  for (const Collective& collective : std::views::reverse(step_.collectives)) {
    if (collective.participant_of(device)) rank_call(collective.node.id, device).drop();
  }
  attached_[device].reset();
  replicas_[device] = nullptr;
}

void Performance::disband() {
  for (int device = 0; device < std::ssize(attached_); ++device) leave(device);
}

RankCall& Performance::rank_call(std::size_t collective, int device) {
  return rank_calls_[collective][*step_.collectives[collective].participant_of(device)];
}

Replica& Performance::replica(int device) {
  if (replicas_[device] == nullptr) {
    replicas_[device] =
        &attached_[device].emplace(theatre_.runtime->attach(team_, *team_.rank_of(cpu(device))));
  }
  return *replicas_[device];
}

}  // namespace rondo::stress
