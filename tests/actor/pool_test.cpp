#include "actor/pool.hpp"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <oneapi/tbb/global_control.h>
#include <atomic>
#include <cfenv>
#include <latch>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/function_task.hpp"

namespace rondo {
namespace {

TEST_CASE("no more threads run tasks than were asked for, waiting callers included") {
  const std::size_t threads = pool_threads(GENERATE(1, 2));
  const auto pool = make_pool(threads);
  std::atomic<std::size_t> running = 0;
  std::atomic<int> too_many = 0;
  struct Work : Task {
    FunctionRef<void()> body;
    Promise<void> done;
  };
  const auto busy = [&] {
    pool->for_each(8, [&](std::int64_t) {
      if (++running > threads) ++too_many;
      std::this_thread::yield();
      --running;
    });
  };
  const auto caller = [&] {
    for (int round = 0; round < 300; ++round) {
      Work work{{}, busy, Promise<void>({}, pool)};
      const Future<void> done = work.done.future();
      pool->spawn(work, [](Task& task) noexcept {
        auto& self = static_cast<Work&>(task);
        self.body();
        Promise<void>(std::move(self.done)).set_value();
      });
      done.get();
    }
  };
  std::thread second(caller);
  std::thread third(caller);
  caller();
  second.join();
  third.join();
  pool->finish();
  CHECK(too_many == 0);
}

TEST_CASE("tasks run in the default floating-point mode, and the caller keeps its own") {
  std::fesetround(FE_UPWARD);
  const auto pool = make_pool(pool_threads(2));
  std::atomic<int> wrong = 0;
  for (int round = 0; round < 200; ++round) {
    test::run_as_task(pool, [&] {
      pool->for_each(16, [&](std::int64_t) {
        const volatile float tiny = 1e-20F;
        if (1.0F + tiny != 1.0F) ++wrong;
      });
    });
  }
  const int callers_mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(wrong == 0);
  CHECK(callers_mode == FE_UPWARD);
}

TEST_CASE("tasks run though every one of TBB's threads waits for one in the host's own loop") {
  const auto pool = make_pool(pool_threads(GENERATE(1, 2)));
  std::atomic<int> ran = 0;
  for (int round = 0; round < 300; ++round) {
    tbb::parallel_for(0, 4, [&](int) {
      for (int step = 0; step < 8; ++step) {
        struct Work : Task {
          Promise<void> done;
        } work{{}, Promise<void>({}, pool)};
        const Future<void> done = work.done.future();
        pool->spawn(work, [](Task& task) noexcept {
          std::this_thread::yield();
          Promise<void>(std::move(static_cast<Work&>(task).done)).set_value();
        });
        if (done.wait().ok()) ++ran;
      }
    });
  }
  pool->finish();
  CHECK(ran == 300 * 4 * 8);
}

TEST_CASE("pools start and finish on every one of TBB's threads at once") {
  const std::size_t threads = pool_threads(GENERATE(1, 2));
  std::atomic<int> ran = 0;
  tbb::parallel_for(0, 100, [&](int) {
    const auto pool = make_pool(threads);
    Task unawaited;
    pool->spawn(unawaited, [](Task&) noexcept {});
    pool->finish();
    test::run_as_task(pool, [&] { ++ran; });
  });
  CHECK(ran == 100);
}

TEST_CASE("a task outlives the thread that spawned it") {
  const auto pool = make_pool(pool_threads(GENERATE(1, 2)));
  struct Held : Task {
    std::latch spawner_has_ended{1};
    Promise<void> done;
  };
  for (int round = 0; round < 100; ++round) {
    Held held;
    const Future<void> done = held.done.future();
    std::thread([&] {
      pool->spawn(held, [](Task& task) noexcept {
        auto& self = static_cast<Held&>(task);
        self.spawner_has_ended.wait();
        self.done.set_value();
      });
    }).join();
    held.spawner_has_ended.count_down();
    REQUIRE(done.wait_for(std::chrono::seconds(60)));
    pool->finish();
  }
}

TEST_CASE("a task that goes behind lets those that wait go first, however TBB is limited") {
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, GENERATE(1, 2));
  const auto pool = make_pool(1);
  struct Step : Task {
    std::vector<int>* order;
    int number;
  };
  std::vector<int> order;
  std::vector<Step> steps{{{}, &order, 1}, {{}, &order, 2}, {{}, &order, 3}};
  const Task::Function note = [](Task& task) noexcept {
    static_cast<Step&>(task).order->push_back(static_cast<Step&>(task).number);
  };
  test::run_as_task(pool, [&] {
    pool->spawn(steps[1], note);
    pool->spawn_behind(steps[2], note);
    pool->spawn(steps[0], note);
  });
  CHECK(order == std::vector{1, 2, 3});
}

TEST_CASE("the host's own loops get their workers while every thread of a pool is busy") {
  const tbb::global_control two(tbb::global_control::max_allowed_parallelism, 2);
  const auto pool = make_pool(1);
  struct Busy : Task {
    std::latch started{1};
    std::latch released{1};
  } busy;
  pool->spawn(busy, [](Task& task) noexcept {
    static_cast<Busy&>(task).started.count_down();
    static_cast<Busy&>(task).released.wait();
  });
  busy.started.wait();
  const auto served = std::make_shared<Promise<void>>();
  const Future<void> is_served = served->future();
  tbb::task_arena hosts(2);
  hosts.enqueue([served] { served->set_value(); });
  CHECK(is_served.wait_for(std::chrono::seconds(60)));
  busy.released.count_down();
  pool->finish();
}

TEST_CASE("a pool is idle only once every task that tasks have spawned has ended") {
  const auto pool = make_pool(pool_threads(GENERATE(1, 2)));
  // Task n spawns tasks 2n+1 and 2n+2, one in three of them behind the others.
  struct Branch : Task {
    FunctionRef<void(Branch&)> body;
  };
  std::vector<Branch> branches;
  std::atomic<std::size_t> ended = 0;
  const auto spawn_children = [&](Branch& branch) {
    const auto first = 2 * static_cast<std::size_t>(&branch - branches.data()) + 1;
    for (std::size_t child = first; child < std::min(first + 2, branches.size()); ++child)
      child % 3 == 0 ? pool->spawn_behind(branches[child]) : pool->spawn(branches[child]);
    ++ended;
  };
  const Task::Function run = [](Task& task) noexcept {
    static_cast<Branch&>(task).body(static_cast<Branch&>(task));
  };
  std::vector<std::size_t> ended_when_idle;
  pool->when_idle([&] { ended_when_idle.push_back(ended); });
  for (std::size_t count = 1; count < 300; ++count) {
    branches.assign(count, {{.run = run}, spawn_children});
    pool->spawn(branches[0]);
    pool->finish();
    REQUIRE(std::exchange(ended_when_idle, {}) == std::vector{count});
    ended = 0;
  }
}

TEST_CASE("a wait inside a task is refused at once") {
  const auto pool = make_pool(1);
  const Promise<void> never({}, pool);
  const auto wait = [&] { test::run_as_task(pool, [&] { never.future().get(); }); };
  test::check_error(test::status_of(wait), Code::failed_precondition, {"may not wait"});
}

}  // namespace
}  // namespace rondo
