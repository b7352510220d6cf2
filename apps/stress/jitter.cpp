#include "jitter.hpp"

#include <atomic>
#include <thread>

#include "actor/pool.hpp"
#include "random.hpp"

namespace rondo::stress {
namespace {

class JitteryPool final : public Scheduler {
 public:
  JitteryPool(Random random, std::size_t most_threads)
      : pool_(make_pool(1 + random.below(most_threads))),
        calls_a_delay_(random.pick<std::size_t>({4, 16, 64, 1024})),
        shortens_turns_(random.one_in(2)),
        draws_(random.bits()) {}

  // No delay follows the spawn: by then the task may have let the runtime end, and this with it.
  void spawn(Task& task) noexcept override {
    delay();
    pool_->spawn(task);
  }
  void spawn_behind(Task& task) noexcept override {
    delay();
    pool_->spawn_behind(task);
  }

  void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) override {
    pool_->for_each(count, [&](std::int64_t index) {
      delay();
      body(index);
    });
  }

  [[nodiscard]] bool is_inside() const noexcept override {
    delay();
    return pool_->is_inside();
  }

  Turn next_turn() noexcept override {
    delay();
    Random random = draw();
    if (!shortens_turns_ || random.one_in(2)) return pool_->next_turn();
    return {.messages = random.below(2), .steps = 1 + random.below(2)};
  }

  void wait(detail::FutureCore& future) override {
    // A host that sleeps leaves the work to the workers, who must then be woken for it.
    draw().one_in(4) ? sleep_until_ready(future) : pool_->wait(future);
  }

  [[nodiscard]] Instant now() const noexcept override {
    delay();
    return pool_->now();
  }
  void call_at(Instant when, std::function<void()> callback) override {
    delay();
    pool_->call_at(when, std::move(callback));
  }
  void stop_clock() noexcept override { pool_->stop_clock(); }
  void when_idle(std::function<void()> callback) override { pool_->when_idle(std::move(callback)); }
  void run_blocking(std::function<void()> work) override { pool_->run_blocking(std::move(work)); }
  void finish() override { pool_->finish(); }

 private:
  // Relaxed, so that drawing orders no threads and hides no race from ThreadSanitizer.
  Random draw() const noexcept { return Random(draws_.fetch_add(1, std::memory_order_relaxed)); }

  void delay() const noexcept {
    Random random = draw();
    if (!random.one_in(calls_a_delay_)) return;
    if (random.one_in(8))
      return std::this_thread::sleep_for(std::chrono::microseconds(random.below(100)));
    if (random.one_in(8)) return std::this_thread::yield();
    const Instant end = pool_->now() + std::chrono::nanoseconds(random.below(5000));
    while (pool_->now() < end) {
    }
  }

  std::shared_ptr<Scheduler> pool_;
  std::size_t calls_a_delay_;
  bool shortens_turns_;
  mutable std::atomic<std::uint64_t> draws_;
};

}  // namespace

std::shared_ptr<Scheduler> make_jittery_pool(std::uint64_t seed, std::size_t most_threads) {
  return std::make_shared<JitteryPool>(Random(seed), most_threads);
}

}  // namespace rondo::stress
