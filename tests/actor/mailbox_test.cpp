#include "actor/mailbox.hpp"

#include <thread>
#include <vector>

#include "actor/pool.hpp"
#include "support/catch.hpp"

namespace rondo {
namespace {

TEST_CASE("messages from many threads are handled one at a time, in each sender's order") {
  constexpr int senders = 4;
  constexpr int each = 50'000;
  struct Actor {
    std::vector<int> expected = std::vector<int>(senders);
    std::atomic<int> inside = 0;
    int faults = 0;
  } actor;
  struct Message : Task {
    Actor* actor;
    int sender;
    int number;
  };
  const auto pool = make_pool(pool_threads(2));
  Mailbox mailbox(*pool);
  std::vector<std::vector<Message>> messages(senders, std::vector<Message>(each));
  std::vector<std::thread> threads;
  threads.reserve(senders);
  for (int sender = 0; sender < senders; ++sender) {
    threads.emplace_back([&, sender] {
      for (int number = 0; number < each; ++number) {
        mailbox.post(messages[sender][number] = {{}, &actor, sender, number},
                     [](Task& task) noexcept {
                       auto& message = static_cast<Message&>(task);
                       Actor& state = *message.actor;
                       const bool alone = state.inside.fetch_add(1, std::memory_order_relaxed) == 0;
                       if (!alone || state.expected[message.sender]++ != message.number)
                         ++state.faults;
                       state.inside.fetch_sub(1, std::memory_order_relaxed);
                     });
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  pool->finish();
  CHECK(actor.faults == 0);
  CHECK(actor.expected == std::vector<int>(senders, each));
}

TEST_CASE("a handler that posts to itself is not entered again, and does not keep its sender") {
  const auto pool = make_pool(1);
  Mailbox mailbox(*pool);
  struct Echo : Task {
    Mailbox* mailbox = nullptr;
    std::thread::id sender = std::this_thread::get_id();
    int left = 100'000;
    int on_sender = 0;
    int depth = 0;
    int deepest = 0;
  } echo;
  echo.mailbox = &mailbox;
  mailbox.post(echo, [](Task& task) noexcept {
    auto& self = static_cast<Echo&>(task);
    self.deepest = std::max(self.deepest, ++self.depth);
    if (std::this_thread::get_id() == self.sender) ++self.on_sender;
    if (--self.left > 0) self.mailbox->post(self, self.run);
    --self.depth;
  });
  // Read now: a thread that finishes the pool may take on its work.
  const int handled_in_post = echo.on_sender;
  pool->finish();
  CHECK(echo.left == 0);
  CHECK(echo.deepest == 1);
  CHECK(handled_in_post == static_cast<int>(pool->next_turn().messages));
}

}  // namespace
}  // namespace rondo
