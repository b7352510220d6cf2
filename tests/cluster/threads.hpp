// Threads that stand in for the processes of a job, where its calls block.
#pragma once

#include <functional>
#include <future>
#include <vector>

#include "processes/world.hpp"
#include "support/catch.hpp"

namespace rondo::test {

inline std::vector<Status> in_threads(std::size_t count,
                                      const std::function<void(std::size_t)>& body) {
  std::vector<std::future<Status>> threads;
  threads.reserve(count);
  for (std::size_t own = 0; own < count; ++own)
    threads.push_back(
        std::async(std::launch::async, [&, own] { return status_of([&] { body(own); }); }));
  std::vector<Status> outcomes;
  outcomes.reserve(count);
  for (std::future<Status>& thread : threads) outcomes.push_back(thread.get());
  return outcomes;
}

inline void check_all_ok(const std::vector<Status>& outcomes) {
  for (const Status& outcome : outcomes) {
    CAPTURE(outcome.message());
    CHECK(outcome.ok());
  }
}

/// All must end alike.
inline Status in_each_process(const stress::World& world,
                              const std::function<void(Runtime&)>& call) {
  const std::vector<Status> outcomes = in_threads(world.size(), [&](std::size_t process) {
    world[process].name_thread("saver");
    call(world[process]);
  });
  for (const Status& outcome : outcomes) CHECK(outcome.message() == outcomes[0].message());
  return outcomes[0];
}

}  // namespace rondo::test
