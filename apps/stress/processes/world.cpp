#include "processes/world.hpp"

#include <atomic>
#include <thread>

#include "runtime/engine.hpp"

namespace rondo::stress {

// One process's view of the scheduler, whose clock it can stop for itself alone.
class World::Share final : public Scheduler {
 public:
  explicit Share(std::shared_ptr<Scheduler> whole) : whole_(std::move(whole)) {}

  void spawn(Task& task) noexcept override { whole_->spawn(task); }
  void spawn_behind(Task& task) noexcept override { whole_->spawn_behind(task); }
  void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) override {
    whole_->for_each(count, body);
  }
  [[nodiscard]] bool is_inside() const noexcept override { return whole_->is_inside(); }
  Turn next_turn() noexcept override { return whole_->next_turn(); }
  void wait(detail::FutureCore& future) override { whole_->wait(future); }
  [[nodiscard]] Instant now() const noexcept override { return whole_->now(); }
  void run_blocking(std::function<void()> work) override { whole_->run_blocking(std::move(work)); }
  void finish() override { whole_->finish(); }

  void call_at(Instant when, std::function<void()> callback) override {
    whole_->call_at(when, while_running([this, callback = std::move(callback)] {
                      const Instant waking = stalled_until;
                      now() < waking ? call_at(waking, callback) : callback();
                    }));
  }
  void stop_clock() noexcept override {
    clock_->is_stopped = true;
    while (clock_->running > 0) std::this_thread::yield();
  }
  void when_idle(std::function<void()> callback) override {
    on_idle = while_running(std::move(callback));
  }

  std::function<void()> on_idle;
  std::atomic<Instant> stalled_until{};

 private:
  /// The clock has no lock, since the simulator nests one process's callbacks in another's. Both
  /// members are sequentially consistent: a callback sees the stop, or the stop waits for it.
  struct Clock {
    std::atomic<std::size_t> running = 0;
    std::atomic<bool> is_stopped = false;
  };

  std::function<void()> while_running(std::function<void()> callback) {
    return [clock = clock_, callback = std::move(callback)] {
      ++clock->running;
      if (!clock->is_stopped) callback();
      --clock->running;
    };
  }

  std::shared_ptr<Scheduler> whole_;
  std::shared_ptr<Clock> clock_ = std::make_shared<Clock>();
};

std::vector<std::uint32_t> random_hosts(std::size_t processes, Random& random) {
  std::vector<std::uint32_t> hosts;
  for (std::uint32_t process = 0; process < processes; ++process) {
    const bool is_new = process == 0 || random.one_in(3);
    const std::int64_t beside = random.one_in(4) ? random.between(0, process) : process;
    hosts.push_back(is_new || beside == 0 ? process : hosts[beside - 1]);
  }
  return hosts;
}

World::World(std::uint64_t seed, std::shared_ptr<Scheduler> scheduler,
             const std::vector<RuntimeOptions>& options, const CollectiveTuning& tuning,
             const GpuSetting& gpus, const std::vector<std::uint32_t>& hosts)
    : scheduler_(std::move(scheduler)),
      network_(std::make_shared<SimulatedNetwork>(seed, options.size(),
                                                  tuning.network_segment_bytes, hosts)) {
  // The pool may be idle while the callbacks are still being gathered.
  const auto on_idle = std::make_shared<std::vector<std::function<void()>>>();
  const auto is_gathered = std::make_shared<std::atomic<bool>>(false);
  scheduler_->when_idle([on_idle, is_gathered] {
    if (!*is_gathered) return;
    for (const auto& callback : *on_idle) callback();
  });
  for (const RuntimeOptions& own : options) {
    const auto share = std::make_shared<Share>(scheduler_);
    auto engine = std::make_shared<Engine>(own, share, tuning, gpus,
                                           network_->connect(runtimes_.size(), *share));
    on_idle->push_back(share->on_idle);
    shares_.push_back(share);
    // NOLINTNEXTLINE(modernize-make-unique): that would have to move the Runtime.
    runtimes_.push_back(std::unique_ptr<Runtime>(new Runtime(Engine::wrap(std::move(engine)))));
  }
  *is_gathered = true;
  std::vector<Future<void>> greetings;
  greetings.reserve(size());
  for (const auto& runtime : runtimes_) greetings.push_back(Engine::of(*runtime).cluster().greet());
  const Status outcome = when_all(greetings).wait();
  if (outcome.ok()) return;
  shut_down();
  throw Error(outcome);
}

void World::stall(std::size_t process, Duration time) const {
  shares_[process]->stalled_until = scheduler_->now() + time;
}

void World::shut_down() {
  for (const auto& runtime : runtimes_) {
    if (runtime) Engine::of(*runtime).begin_shut_down();
  }
  runtimes_.clear();
  scheduler_->stop_clock();
}

}  // namespace rondo::stress
