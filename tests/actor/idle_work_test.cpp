#include "actor/idle_work.hpp"

#include <array>
#include <thread>

#include "actor/pool.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

TEST_CASE("idle work is taken oldest first, so that later work starves none") {
  const std::shared_ptr<Scheduler> pool = make_pool(1);
  pool->stop_clock();
  IdleWork work(*pool, 1);
  std::array<Task, 3> tasks;
  static thread_local const Task* latest = nullptr;
  for (Task& task : tasks) {
    task.run = [](Task& self) noexcept { latest = &self; };
    work.post(task, 0);
  }
  for (const Task& task : tasks) {
    work.do_some(0);
    CHECK(latest == &task);
  }
  CHECK(!work.has_any());
}

TEST_CASE("what one thread leaves lying goes to the pool, however busy the others are") {
  const std::shared_ptr<Scheduler> pool = make_pool(1);
  IdleWork work(*pool, 2);
  struct Counted : Task {
    std::atomic<int> runs = 0;
  } left, busy;
  left.run = busy.run = [](Task& self) noexcept { ++static_cast<Counted&>(self).runs; };
  work.post(busy, 0);
  work.post(left, 1);
  for (int posts = 1; left.runs == 0; ++posts) {
    work.do_some(0);
    while (busy.runs < posts) std::this_thread::yield();
    work.post(busy, 0);
  }
  pool->stop_clock();
  pool->finish();
  CHECK(left.runs == 1);
}

}  // namespace
}  // namespace rondo::test
