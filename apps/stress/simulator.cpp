#include "simulator.hpp"

#include <limits>
#include <map>
#include <numeric>

#include "random.hpp"

namespace rondo::stress {
namespace {

using namespace std::chrono_literals;

constexpr Duration patience = 10s;
constexpr int most_depth = 4;

class Simulator final : public Scheduler {
 public:
  Simulator(std::uint64_t seed, Submitters submitters, bool tasks_take_time)
      : random_(seed),
        tasks_take_time_(tasks_take_time),
        preempts_(submitters == Submitters::host && random_.one_in(2)) {}

  void spawn(Task& task) noexcept override {
    tasks_.push_back(&task);
    preempt();
  }
  void spawn_behind(Task& task) noexcept override { spawn(task); }

  void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) override {
    std::vector<std::int64_t> order(static_cast<std::size_t>(count));
    std::iota(order.begin(), order.end(), 0);
    random_.shuffle(order);
    for (const std::int64_t index : order) body(index);
  }

  [[nodiscard]] bool is_inside() const noexcept override { return depth_ > 0; }

  Turn next_turn() noexcept override {
    preempt();
    if (random_.below(4) < long_turns_)
      return {.messages = 64, .steps = std::numeric_limits<std::size_t>::max()};
    return {.messages = random_.below(2), .steps = 1 + random_.below(2)};
  }

  void wait(detail::FutureCore& future) override {
    const Instant limit = now_ + patience;
    while (!future.ready() && now_ < limit && advance()) {
    }
  }

  [[nodiscard]] Instant now() const noexcept override { return now_; }
  void call_at(Instant when, std::function<void()> callback) override {
    if (!is_stopped_) timers_.emplace(when, std::move(callback));
  }
  void stop_clock() noexcept override {
    is_stopped_ = true;
    timers_.clear();
  }
  void when_idle(std::function<void()> callback) override { on_idle_ = std::move(callback); }

  void finish() override {
    while (!tasks_.empty()) run_task();
  }

 private:
  /// Uniform choices seldom leave one task behind for long, which is what many faults need.
  enum class Bias : std::uint8_t { none, newest, oldest };

  // False if nothing is left to happen.
  bool advance() {
    const bool is_due = !timers_.empty() && timers_.begin()->first <= now_;
    if (!tasks_.empty() && (!is_due || random_.one_in(2))) {
      run_task();
      return true;
    }
    if (timers_.empty()) return false;
    const auto timer = timers_.extract(timers_.begin());
    now_ = std::max(now_, timer.key());
    const NoWaiting no_waiting;
    timer.mapped()();
    return true;
  }

  void preempt() {
    if (!preempts_ || depth_ >= most_depth || !random_.one_in(8)) return;
    for (std::size_t left = 1 + random_.below(16); left > 0 && !tasks_.empty(); --left) run_task();
  }

  void run_task() {
    const std::size_t chosen = bias_ == Bias::none || random_.one_in(16)
                                   ? random_.below(tasks_.size())
                               : bias_ == Bias::newest ? tasks_.size() - 1
                                                       : 0;
    Task& task = *tasks_[chosen];
    tasks_.erase(tasks_.begin() + static_cast<std::ptrdiff_t>(chosen));
    if (tasks_take_time_) now_ += std::chrono::nanoseconds(random_.between(1, 4000));
    const NoWaiting no_waiting;
    ++depth_;
    task.run(task);
    if (--depth_ == 0 && tasks_.empty() && on_idle_) on_idle_();
  }

  Random random_;
  bool tasks_take_time_;
  bool preempts_;
  Bias bias_ = random_.pick({Bias::none, Bias::none, Bias::newest, Bias::oldest});
  /// Of every four turns, how many are as long as the pool's.
  std::size_t long_turns_ = random_.pick<std::size_t>({0, 0, 2, 4});
  std::vector<Task*> tasks_;
  std::multimap<Instant, std::function<void()>> timers_;
  std::function<void()> on_idle_;
  Instant now_{1s};
  /// The tasks that have begun and not ended.
  int depth_ = 0;
  bool is_stopped_ = false;
};

}  // namespace

std::shared_ptr<Scheduler> make_simulator(std::uint64_t seed, Submitters submitters) {
  return std::make_shared<Simulator>(seed, submitters, true);
}

std::shared_ptr<Scheduler> make_instant_simulator(std::uint64_t seed) {
  return std::make_shared<Simulator>(seed, Submitters::host, false);
}

}  // namespace rondo::stress
