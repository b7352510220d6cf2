// What a team knows of its attached threads: which is blocked, and on what. A call that is merely
// pending proves nothing, since its thread may yet make the call that a peer waits for. So may any
// other thread that has made the member's calls.

#include <algorithm>
#include <atomic>
#include <boost/unordered/unordered_flat_set.hpp>
#include <mutex>
#include <utility>

#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {

/// A thread that has made an attached member's call. It lasts for as long as the thread does.
struct CallingThread {
  /// Guards the rest of this paragraph.
  SpinLock lock;
  detail::FutureCore* awaited = nullptr;
  Instant waiting_since;
  /// When the first began of the timed waits that have led up to this one.
  Instant polling_since;
  /// The thread's `HostCall::thread`.
  std::optional<std::uint64_t> identity;

  /// A wait that begins before then goes on from the last one. Only the thread itself touches it.
  Instant polls_until;
};

namespace {

// Comparing calls between two processes is the last resort, since it cannot realign their keys.
constexpr std::chrono::milliseconds head_start_of_reports{500};

// Null before the thread's first call, and once its thread-local objects are being destroyed.
thread_local const std::shared_ptr<CallingThread>* this_calling_thread = nullptr;

void register_calling_thread() {
  struct Registration {
    Registration() { this_calling_thread = &thread; }
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration() { this_calling_thread = nullptr; }
    std::shared_ptr<CallingThread> thread = std::make_shared<CallingThread>();
  };
  thread_local const Registration registration;
}

}  // namespace

/// The waiter of one member's futures.
class Team::Observer final : public detail::Waiter {
 public:
  Observer(std::weak_ptr<Team> team, const RankState& rank_state, std::shared_ptr<Waiter> inner)
      : team_(std::move(team)), rank_state_(rank_state), inner_(std::move(inner)) {}

  void wait(detail::FutureCore& future) override { observe(future, std::nullopt); }
  void wait_until(detail::FutureCore& future, Instant limit) override { observe(future, limit); }
  void hurry() noexcept override {
    const std::shared_ptr<Team> team = team_.lock();
    Link* const link = team ? team->engine_->cluster().link() : nullptr;
    if (link == nullptr) return;
    has_callbacks_ = true;
    link->hurry();
  }

 private:
  void observe(detail::FutureCore& future, std::optional<Instant> limit) {
    const std::shared_ptr<Team> team = team_.lock();
    if (!team || locals().waits_refused) return sleep(future, limit);
    if (this_calling_thread == nullptr || !team->watches_threads())
      return block(*team->engine_, future, limit);
    CallingThread& thread = **this_calling_thread;
    Engine& engine = *team->engine_;
    const Instant start = engine.scheduler().now();
    const auto identity = engine.cluster().callers().known_thread();
    std::unique_lock lock(thread.lock);
    thread.awaited = &future;
    thread.waiting_since = start;
    if (start >= thread.polls_until) thread.polling_since = start;
    thread.identity = identity;
    lock.unlock();
    block(engine, future, limit);
    lock.lock();
    thread.awaited = nullptr;
    lock.unlock();
    thread.polls_until = {};
    if (future.ready()) return;
    // A thread that does more between its waits than in them is working, and not blocked.
    const Instant end = engine.scheduler().now();
    thread.polls_until = end + (end - start);
  }

  void block(Engine& engine, detail::FutureCore& future, std::optional<Instant> limit) {
    if (Link* const link = engine.cluster().link()) {
      link->help_until(
          [&] { return future.ready() || (limit && std::chrono::steady_clock::now() >= *limit); });
      // This thread has relieved the task that was polling for the callbacks of other calls.
      if (has_callbacks_ && future.ready())
        rank_state_.calls > 0 ? link->hurry() : void(has_callbacks_ = false);
    }
    if (!future.ready()) sleep(future, limit);
  }

  void sleep(detail::FutureCore& future, std::optional<Instant> limit) {
    limit ? inner_->wait_until(future, *limit) : inner_->wait(future);
  }

  std::weak_ptr<Team> team_;
  /// The member's state lives as long as the team.
  const RankState& rank_state_;
  std::shared_ptr<Waiter> inner_;
  /// Whether a call has been given a callback since the member last had none under way.
  std::atomic<bool> has_callbacks_ = false;
};

void Team::observe_waits() {
  for (const std::size_t rank : local_ranks_) {
    RankState& rank_state = rank_states_[rank];
    rank_state.waiter =
        std::make_shared<Observer>(weak_from_this(), rank_state, std::move(rank_state.waiter));
  }
}

void Team::note_caller(std::size_t rank, bool has_deadlock_limit) {
  if (has_deadlock_limit && !has_deadlock_limit_) has_deadlock_limit_ = true;
  if (locals().waits_refused) return;
  if (this_calling_thread == nullptr) register_calling_thread();
  if (this_calling_thread == nullptr) return;
  const std::shared_ptr<CallingThread>& thread = *this_calling_thread;
  thread->polls_until = {};
  RankState& rank_state = rank_states_[rank];
  // Relaxed: a thread only compares it with itself. The weak pointer in the list keeps another
  // thread from getting that address.
  if (rank_state.last_thread.load(std::memory_order_relaxed) == thread.get()) return;
  const std::lock_guard lock(rank_state.lock);
  rank_state.last_thread.store(thread.get(), std::memory_order_relaxed);
  std::erase_if(rank_state.threads, [&](const std::weak_ptr<CallingThread>& each) {
    const std::shared_ptr<CallingThread> known = each.lock();
    return !known || known == thread;
  });
  rank_state.threads.push_back(thread);
}

bool Team::are_threads_blocked(
    RankState& rank_state, Duration least,
    FunctionRef<void(const Call&, std::optional<std::uint64_t>)> visit) const {
  const Instant now = engine_->scheduler().now();
  const auto has_waited_enough = [&](const CallingThread& thread, const Call& call) {
    if (call.deadlock_after())
      return now - thread.polling_since >= std::max(least, *call.deadlock_after());
    // In one process a graph that has yet to start may supply the missing member at any time.
    return vote_context_ &&
           now - thread.waiting_since >= std::max(least, engine_->rendezvous().stall_after());
  };
  const auto is_blocked = [&](CallingThread& thread) {
    const std::lock_guard lock(thread.lock);
    if (thread.awaited == nullptr) return false;
    boost::unordered_flat_set<const detail::FutureCore*> sources;
    for (const auto& source : detail::FutureCore::sources_of({thread.awaited->unowned()})) {
      // A source that does not borrow is no replica's call, and what follows it may make one.
      if (!source->borrows()) return false;
      sources.insert(source.get());
    }
    bool awaits_member = false;
    for (const Member& member : rank_state.waiting) {
      const auto& call = static_cast<const Call&>(member);
      if (!sources.contains(&call)) continue;
      if (!has_waited_enough(thread, call)) return false;
      awaits_member = true;
      visit(call, thread.identity);
    }
    return awaits_member;
  };
  const std::lock_guard lock(rank_state.lock);
  bool has_thread = false;
  for (const std::weak_ptr<CallingThread>& each : rank_state.threads) {
    const std::shared_ptr<CallingThread> thread = each.lock();
    if (thread && !is_blocked(*thread)) return false;
    has_thread = has_thread || thread;
  }
  return has_thread;
}

// The threads are looked at first: once they are seen to wait, all their calls have been counted.
bool Team::is_attached_member_blocked(RankState& rank_state) const {
  if (rank_state.waiting.empty() ||
      !are_threads_blocked(rank_state, {}, [](const Call&, std::optional<std::uint64_t>) {})) {
    return false;
  }
  std::size_t waiting = 0;
  for (const Member& call : rank_state.waiting) {
    if (static_cast<const Call&>(call).ends_anyway()) return false;
    ++waiting;
  }
  return waiting == rank_state.calls;
}

std::optional<std::uint64_t> Team::thread_blocked_on(const Call& call) {
  if (is_closed_ || !vote_context_ || call.ends_anyway()) return std::nullopt;
  std::optional<std::uint64_t> found;
  const bool is_blocked = are_threads_blocked(
      rank_states_[call.rank()], engine_->rendezvous().stall_after() + head_start_of_reports,
      [&](const Call& awaited, std::optional<std::uint64_t> identity) {
        if (&awaited == &call) found = identity;
      });
  return is_blocked ? found : std::nullopt;
}

}  // namespace rondo
