#include "op/sharder.hpp"

#include <algorithm>
#include <mutex>
#include <random>
#include <vector>

#include "actor/pool.hpp"
#include "support/catch.hpp"
#include "support/function_task.hpp"

namespace rondo {
namespace {

using Ranges = std::vector<std::pair<std::int64_t, std::int64_t>>;

Ranges ranges_of(const std::shared_ptr<Scheduler>& pool, std::int64_t count, double cost) {
  Ranges ranges;
  std::mutex mutex;
  test::run_as_task(pool, [&] {
    shard(*pool, count, cost, [&](std::int64_t begin, std::int64_t end) {
      const std::lock_guard lock(mutex);
      ranges.emplace_back(begin, end);
    });
  });
  std::ranges::sort(ranges);
  return ranges;
}

TEST_CASE("ranges cover the count once, and do not depend on the threads") {
  const auto one = make_pool(1);
  const auto many = make_pool(pool_threads(0));
  std::mt19937_64 random(1);
  for (int round = 0; round < 60; ++round) {
    const auto count = static_cast<std::int64_t>(random() >> (24 + random() % 40));
    const double cost =
        static_cast<double>(random() % 1'000'000'000) / static_cast<double>(count + 1);
    INFO(count << " at " << cost);
    const Ranges ranges = ranges_of(one, count, cost);
    std::int64_t covered = 0;
    for (const auto& [begin, end] : ranges) covered = begin == covered && end > begin ? end : -1;
    CHECK(covered == count);
    CHECK((ranges == ranges_of(many, count, cost)));
  }
}

TEST_CASE("cheap work is one call, and costly work is split") {
  const auto pool = make_pool(1);
  CHECK(ranges_of(pool, 1000, 1).size() == 1);
  CHECK(ranges_of(pool, 1000, 1000).size() > 8);
  CHECK(ranges_of(pool, 3, 1e9).size() == 3);
}

TEST_CASE("a body's error, or a stop, ends the work early") {
  const auto pool = make_pool(1);
  std::atomic<bool> stop = false;
  int calls = 0;
  const auto status_with = [&](FunctionRef<void()> action) {
    return test::status_of([&] {
      test::run_as_task(pool, [&] {
        shard(*pool, 100, 1e6, [&](std::int64_t, std::int64_t) { ++calls, action(); }, &stop);
      });
    });
  };
  test::check_error(status_with([] { fail(Code::out_of_range, "bad index"); }), Code::out_of_range,
                    {"bad index"});
  test::check_error(status_with([&] { stop = true; }), Code::cancelled);
  CHECK(calls == 2);
}

}  // namespace
}  // namespace rondo
