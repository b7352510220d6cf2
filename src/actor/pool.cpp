// TBB schedules the tasks, but none of its workers runs them. Those belong to the whole process:
// they take the host's signals, end the process if one of them cannot start, and are missing from a
// forked child. So every slot of the arena is reserved, and the pool's own threads fill them.
//
// Tasks are made as TBB's own algorithms make them, since its higher calls do not serve. `enqueue`
// starts a worker if the process is limited to one thread, and in oneTBB 2022.0 to 2022.2 the task
// of a `task_group` points into the thread that made it, which may end first.
#include "actor/pool.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <deque>
#include <limits>
#include <utility>

#include "actor/blocking_threads.hpp"
#include "actor/caller_slot.hpp"
#include "actor/cores.hpp"
#include "actor/inside_tbb.hpp"
#include "actor/own_threads.hpp"
#include "actor/sleepers.hpp"
#include "actor/striped_count.hpp"
#include "actor/timers.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

namespace tasking = tbb::detail::d1;

thread_local const Scheduler* running_pool = nullptr;

// Unless the host has set a limit, TBB gives the cores that it counted, perhaps on a pinned thread.
std::size_t tbb_threads() {
  const auto limit =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  const bool is_default = std::cmp_equal(limit, tbb::info::default_concurrency());
  return is_default ? std::max(limit, process_cores().size()) : limit;
}

class Pool final : public Scheduler {
 public:
  explicit Pool(std::size_t threads)
      : arena_(static_cast<int>(threads), static_cast<unsigned>(threads)),
        outside_(static_cast<int>(threads + 1), static_cast<unsigned>(threads + 1)),
        has_one_thread_(threads == 1) {
    // TBB gives each task the floating-point mode that its context has captured.
    std::fenv_t hosts_mode;
    std::fegetenv(&hosts_mode);
    std::fesetenv(FE_DFL_ENV);
    context_.capture_fp_settings();
    arena_.initialize();
    outside_.initialize();
    std::fesetenv(&hosts_mode);
    // One slot is kept for a waiting caller, unless it is the only one.
    start_workers(has_one_thread_ ? 1 : threads - 1);
  }
  ~Pool() noexcept override {
    timers_.stop();
    Pool::end_threads();
  }

  void spawn(Task& task) noexcept override {
    is_inside() ? tasking::spawn(make_job(task, &spawned_.own()), context_) : spawn_behind(task);
  }
  void spawn_behind(Task& task) noexcept override {
    if (is_forked()) return;
    // TBB puts a task in the arena's queue only for a thread that is not in that arena.
    if (is_inside()) return outside_.execute([&] { queue(task, &spawned_.own()); });
    const InsideTbb inside;
    queue(task, nullptr);
  }

  void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) override {
    if (!is_inside()) {
      for (std::int64_t index = 0; index < count; ++index) body(index);
      return;
    }
    tbb::this_task_arena::isolate([&] {
      tbb::parallel_for(std::int64_t{0}, count, [&](std::int64_t index) {
        const NoWaiting no_waiting;
        body(index);
      });
    });
  }

  [[nodiscard]] bool is_inside() const noexcept override { return running_pool == this; }

  Turn next_turn() noexcept override {
    return {.messages = 64, .steps = std::numeric_limits<std::size_t>::max()};
  }

  void wait(detail::FutureCore& future) override {
    // Only the recall of borrowed memory waits in a task, which may have the pool's one thread.
    if (is_inside()) return work_until_ready(future);
    if (has_one_thread_) return sleep_until_ready(future);
    if (!caller_slot_.take_unless_ready(future)) return;
    const InsideTbb inside;
    work_until_ready(future);
    caller_slot_.leave();
    // TBB may miss the wake-up for a spawned task, trusting that its spawner is still there to run
    // it. This caller no longer is, and a queued task always wakes the workers.
    if (unfinished_.load(std::memory_order_relaxed) != 0) queue(nothing_, nullptr);
  }

  [[nodiscard]] Instant now() const noexcept override { return std::chrono::steady_clock::now(); }
  void call_at(Instant when, std::function<void()> callback) override {
    // A child shares its parent's timer, and would set it wrong.
    if (!is_forked()) timers_.call_at(when, std::move(callback));
  }
  bool call_when_readable(int descriptor, const std::function<void()>& callback) override {
    return !is_forked() && timers_.call_when_readable(descriptor, callback);
  }
  void stop_clock() noexcept override { timers_.stop(); }
  void run_blocking(std::function<void()> work) override {
    jobs_.reserve();
    try {
      blocking_threads_.start(std::move(work), [this] { jobs_.release(); });
    } catch (...) {
      jobs_.release();
      throw;
    }
  }
  void when_idle(std::function<void()> callback) override { on_idle_ = std::move(callback); }

  void finish() override {
    const InsideTbb inside;
    (workers_.empty() ? arena_ : outside_).execute([&] { tasking::wait(jobs_, context_); });
  }
  void end_threads() override {
    // A thread that ends takes itself off TBB's lists.
    const InsideTbb inside;
    finish();
    blocking_threads_.join();
    stop_workers();
  }

 private:
  using Stripe = StripedCount::Stripe;

  // A task as TBB holds it.
  struct Job final : tasking::task {
    Job(Pool& owner, Task& its_work, Stripe* its_stripe,
        const tasking::small_object_allocator& source) noexcept
        : pool(owner), work(its_work), stripe(its_stripe), allocator(source) {}

    tasking::task* execute(tasking::execution_data& data) override {
      Pool& owner = pool;
      Task& due = work;
      Stripe* const counted = stripe;
      allocator.delete_object(this, data);
      owner.run(due);
      if (counted == nullptr || --*counted == 0) owner.remove_unfinished();
      return nullptr;
    }
    tasking::task* cancel(tasking::execution_data& data) override { return execute(data); }

    Pool& pool;
    Task& work;
    Stripe* stripe;
    tasking::small_object_allocator allocator;
  };

  void start_workers(std::size_t count) try {
    // A thread with less of a stack than TBB expects would never steal.
    const std::size_t stack_bytes =
        std::max(OwnThread::usual_stack_bytes,
                 tbb::global_control::active_value(tbb::global_control::thread_stack_size));
    const auto work = [this] {
      while (!is_stopping_) {
        tasking::wait(jobs_, context_);
        const InsideTbb::Pause resting;
        sleepers_.rest_until([this] { return unfinished_ != 0 || is_stopping_; });
      }
    };
    const auto enter = [this, work] {
      const InsideTbb inside;
      arena_.execute(work);
    };
    while (workers_.size() < count) workers_.emplace_back("rondo/pool", enter, stack_bytes);
  } catch (...) {
    stop_workers();
    throw;
  }

  void stop_workers() noexcept {
    is_stopping_ = true;
    sleepers_.wake();
    workers_.clear();
  }

  void add_unfinished() noexcept {
    jobs_.reserve();
    if (unfinished_++ == 0) sleepers_.wake();
  }

  void remove_unfinished() noexcept {
    // The callback sees all that the tasks did.
    if (--unfinished_ == 0 && on_idle_) {
      const NoWaiting no_waiting;
      on_idle_();
    }
    jobs_.release();
  }

  // A stripe counts as one unfinished task for as long as it has any, so a thread that works
  // through its own tasks writes to no line that the others do. It is counted before it is raised
  // from zero, since another thread may have the same stripe, and trust it at once.
  void add_to(Stripe& stripe) noexcept {
    for (std::ptrdiff_t tasks = stripe; tasks != 0;) {
      if (stripe.compare_exchange_weak(tasks, tasks + 1)) return;
    }
    add_unfinished();
    if (stripe++ != 0) remove_unfinished();
  }

  Job& make_job(Task& task, Stripe* stripe) noexcept {
    stripe != nullptr ? add_to(*stripe) : add_unfinished();
    tasking::small_object_allocator allocator;
    return *allocator.new_object<Job>(*this, task, stripe, allocator);
  }

  void queue(Task& task, Stripe* stripe) noexcept {
    submit(make_job(task, stripe), arena_, context_, false);
  }

  void run(Task& task) noexcept {
    const NoWaiting no_waiting;
    const Scheduler* const outer = std::exchange(running_pool, this);
    task.run(task);
    running_pool = outer;
  }

  // Steals work, and then sleeps, until the future is ready.
  void work_until_ready(detail::FutureCore& future) {
    struct Gate : detail::FutureCore::Listener {
      tasking::wait_context closed{1};
    } gate;
    gate.notify = [](detail::FutureCore::Listener& listener) noexcept {
      static_cast<Gate&>(listener).closed.release();
    };
    if (!future.watch(gate)) return gate.notify(gate);
    arena_.execute([&] { tasking::wait(gate.closed, context_); });
  }

  tbb::task_arena arena_;
  // This arena never has a task. It has a slot for each thread of the pool, and one for `finish`.
  tbb::task_arena outside_;
  // Isolated, so that a host that cancels its own TBB work cancels none of this.
  tbb::task_group_context context_{tbb::task_group_context::isolated};
  // The tasks that tasks have spawned, each in its spawner's stripe.
  StripedCount spawned_;
  // Both count the other tasks and the stripes in use; `jobs_` also covers the call of `on_idle_`.
  tasking::wait_context jobs_{0};
  // `unfinished_` and `is_stopping_` are sequentially consistent, for the sleepers.
  std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<bool> is_stopping_ = false;
  Sleepers sleepers_;
  alignas(64) Task nothing_{.run = [](Task&) noexcept {}};
  bool has_one_thread_;
  CallerSlot caller_slot_;
  std::function<void()> on_idle_;
  Timers timers_;
  BlockingThreads blocking_threads_;
  std::deque<OwnThread> workers_;
};

}  // namespace

std::size_t pool_threads(std::size_t wanted) {
  InsideTbb::check_forks();
  const InsideTbb inside;
  return std::min(wanted == 0 ? usable_cores() : wanted, tbb_threads());
}

std::shared_ptr<Scheduler> make_pool(std::size_t threads) {
  const InsideTbb inside;
  // A forked child cannot join the threads of a pool that it has inherited.
  return {new Pool(threads), [](const Scheduler* pool) {
            const InsideTbb ending;
            if (!pool->is_forked()) delete pool;
          }};
}

}  // namespace rondo
