#include "actor/fibers.hpp"

#include <cxxabi.h>

#include <cfenv>
#include <cstring>
#include <utility>

#include "actor/blocking_report.hpp"
#include "actor/core_placement.hpp"
#include "actor/float_mode.hpp"
#include "actor/own_threads.hpp"
#include "actor/stack_switch.hpp"
#include "actor/tbb_place.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

// Small collectives are computed on the stack of the last member to arrive.
constexpr std::size_t least_stack_bytes = std::size_t{256} << 10;
constexpr std::size_t most_stack_bytes = std::size_t{1} << 36;
constexpr std::size_t most_spare_stacks = 64;

thread_local const Carriers* carrying_for = nullptr;

// Boost.Context's allocator, for a stack that is made already.
struct LentStack {
  std::unique_ptr<Stack> stack;
  Recycler<Stack>* home;

  [[nodiscard]] boost::context::stack_context allocate() const noexcept {
    boost::context::stack_context context;
    context.size = stack->usable().size();
    context.sp = stack->usable().data() + context.size;
    return context;
  }
  void deallocate(boost::context::stack_context& /*context*/) noexcept {
    StackSwitch::forget(stack->usable().last(least_stack_bytes));
    home->give(std::move(stack));
  }
};

}  // namespace

// A carrier's thread resumes one fiber at a time, and each comes back to it. So wakes need only
// this inbox, whichever thread they come from.
class Carrier {
 public:
  Carrier(Carriers& owner, Recycler<Stack>& stacks, std::size_t thread_index)
      : owner_(owner),
        stacks_(stacks),
        idle_work_(owner.idle_work()),
        bell_(idle_work_.bell(thread_index)),
        thread_index_(thread_index),
        thread_("rondo/replicas", [this] {
          carrying_for = &owner_;
          owner_.sample_soon();
          std::fesetenv(FE_DFL_ENV);
          own_place_ = tbb_place();
          while (take()) {
            while (ready_ != nullptr) resume(*std::exchange(ready_, ready_->next_));
          }
        }) {}

  ~Carrier() {
    is_stopping_ = true;
    bell_.ring();
  }

  void push(Fiber& fiber) noexcept {
    fiber.next_ = inbox_.load();
    while (!inbox_.compare_exchange_weak(fiber.next_, &fiber)) {
    }
    bell_.ring();
  }

  /// Gives whether the thread is awake. Only the clock's thread calls it.
  bool sample(Instant now, const Carriers::Reporting& reporting) {
    // Relaxed: a report needs the same turn in samples that lie far apart.
    const CarrierSample seen{
        .turn = turn_.load(std::memory_order_relaxed),
        .device = device_.load(std::memory_order_relaxed),
        .others_wait = has_more_ready_.load(std::memory_order_relaxed) || inbox_.load() != nullptr,
        .processor_time = thread_.processor_time()};
    report_.note(seen, now, reporting.limit, reporting.devices, reporting.logger);
    return is_awake_;
  }

  /// `linger`, `may_switch` and `switch_out` are for the running fiber.
  [[nodiscard]] bool linger(const detail::FutureCore& future) noexcept {
    const auto is_over = [&] { return future.ready() || has_fibers(); };
    while (spin_until([&] { return is_over() || idle_work_.has_any(); }) && !is_over() &&
           has_default_float_mode()) {
      idle_work_.do_some(thread_index_);
    }
    return future.ready();
  }
  [[nodiscard]] bool may_switch() const noexcept { return tbb_place() == own_place_; }
  void switch_out() noexcept {
    StackSwitch here;
    here.leave(own_stack_);
    own_context_ = std::move(own_context_).resume();
    here.arrive();
  }

 private:
  [[nodiscard]] bool has_fibers() const noexcept {
    return ready_ != nullptr || inbox_.load() != nullptr;
  }

  /// Fills `ready_`, or gives false once the thread is to end.
  bool take() noexcept {
    const auto has_news = [&] { return has_fibers() || idle_work_.has_any() || is_stopping_; };
    while (!has_fibers() && !is_stopping_) {
      if (!spin_until(has_news)) {
        is_awake_ = false;
        bell_.sleep_until(has_news);
        is_awake_ = true;
        has_slept_ = true;
        owner_.sample_soon();
      }
      if (!has_fibers() && idle_work_.has_any()) idle_work_.do_some(thread_index_);
    }
    for (Fiber* newest = inbox_.exchange(nullptr); newest != nullptr;)
      ready_ = std::exchange(newest, std::exchange(newest->next_, ready_));
    return ready_ != nullptr;
  }

  void launch(Fiber& fiber) noexcept {
    fiber.span_ = fiber.stack_->usable();
    fiber.context_ = {std::allocator_arg, LentStack{std::move(fiber.stack_), &stacks_},
                      [this, &fiber](boost::context::fiber&& from) {
                        own_stack_ = StackSwitch().arrive();
                        own_context_ = std::move(from);
                        fiber.body_();
                        StackSwitch().leave(own_stack_, true);
                        return std::move(own_context_);
                      }};
  }

  void resume(Fiber& fiber) noexcept {
    device_.store(fiber.device_, std::memory_order_relaxed);
    has_more_ready_.store(ready_ != nullptr, std::memory_order_relaxed);
    turn_.store(++turns_, std::memory_order_relaxed);
    // The kernel chooses a thread's core when it wakes it, and seldom moves one that is running.
    if ((std::exchange(has_slept_, false) || fiber.stack_) && owner_.placement_ != nullptr)
      owner_.placement_->bring_thread_to(fiber.device_, backoff_);
    if (fiber.stack_) launch(fiber);
    swap_locals(fiber);
    StackSwitch here;
    here.leave(fiber.span_);
    fiber.context_ = std::move(fiber.context_).resume();
    here.arrive();
    swap_locals(fiber);
    turn_.store(0, std::memory_order_relaxed);
    if (fiber.context_) return;
    fiber.body_ = nullptr;
    std::exchange(fiber.ended_, nullptr)();
  }

  // Without the exceptions, a fiber that waits inside `catch` would rethrow another's.
  static void swap_locals(Fiber& fiber) noexcept {
    std::swap(locals(), fiber.locals_);
    if (fiber.swap_) fiber.swap_();
    void* const threads = abi::__cxa_get_globals();
    const Fiber::Exceptions fibers = fiber.exceptions_;
    std::memcpy(static_cast<void*>(&fiber.exceptions_), threads, sizeof(fibers));
    std::memcpy(threads, &fibers, sizeof(fibers));
  }

  Carriers& owner_;
  Recycler<Stack>& stacks_;
  IdleWork& idle_work_;
  Bell& bell_;
  std::size_t thread_index_;
  /// Newest first. `inbox_` and `is_stopping_` are sequentially consistent, for the bell.
  std::atomic<Fiber*> inbox_ = nullptr;
  std::atomic<bool> is_stopping_ = false;
  /// Oldest first.
  Fiber* ready_ = nullptr;
  /// Where the running fiber switches back to.
  boost::context::fiber own_context_;
  std::span<const std::byte> own_stack_;
  const void* own_place_ = nullptr;
  std::uint64_t turns_ = 0;
  bool has_slept_ = false;
  CorePlacement::Backoff backoff_;
  /// The four atomics from here on are for `sample`. `is_awake_` is sequentially consistent, for
  /// the alarm.
  std::atomic<std::uint64_t> turn_ = 0;
  std::atomic<std::size_t> device_ = 0;
  std::atomic<bool> has_more_ready_ = false;
  std::atomic<bool> is_awake_ = true;
  BlockingReport report_;
  /// Last, so that it starts after the rest is made, and is joined before that goes.
  OwnThread thread_;
};

void Fiber::start(std::function<void()> body, std::function<void()> ended) noexcept {
  body_ = std::move(body);
  ended_ = std::move(ended);
  carrier_->push(*this);
}

// The exchanges are sequentially consistent: a fiber sees all that came before any of its wakes.
void Fiber::suspend() noexcept {
  State awake = State::awake;
  if (state_.compare_exchange_strong(awake, State::asleep)) carrier_->switch_out();
  state_.exchange(State::awake);
}

void Fiber::wake() noexcept {
  if (state_.exchange(State::woken) == State::asleep) carrier_->push(*this);
}

bool Fiber::may_switch() const noexcept { return carrier_->may_switch(); }

void Fiber::yield() noexcept {
  if (!may_switch()) return;
  carrier_->push(*this);
  carrier_->switch_out();
}

bool Fiber::linger(const detail::FutureCore& future) noexcept { return carrier_->linger(future); }

Carriers::Carriers(Scheduler& pool, std::size_t threads, std::size_t stack_bytes)
    : pool_(pool),
      sampling_(pool, [this] { sample(); }),
      stack_bytes_(stack_bytes),
      stacks_(most_spare_stacks),
      idle_work_(pool, threads),
      carriers_(threads) {
  if (stack_bytes < least_stack_bytes || stack_bytes > most_stack_bytes) {
    refuse("replica_stack_bytes must be from {} to {}, not {}", least_stack_bytes, most_stack_bytes,
           stack_bytes);
  }
}

Carriers::~Carriers() = default;

void Carriers::report_blocking(const Logger& logger, const Group& devices, Duration limit) {
  reporting_.emplace(Reporting{logger, devices, limit});
}

void Carriers::sample_soon() {
  if (reporting_ && !sampling_.is_set()) sampling_.ring_by(pool_.now() + reporting_->limit / 4);
}

void Carriers::sample() {
  bool is_any_awake = false;
  const std::lock_guard lock(mutex_);
  for (const std::unique_ptr<Carrier>& carrier : carriers_) {
    if (carrier && carrier->sample(pool_.now(), *reporting_)) is_any_awake = true;
  }
  if (is_any_awake) sample_soon();
}

void Carriers::prepare(Fiber& fiber, std::size_t device) {
  fiber.stack_ = stacks_.take();
  if (!fiber.stack_)
    fiber.stack_ = std::make_unique<Stack>(stack_bytes_, "a replica", "lower replica_stack_bytes");
  const std::lock_guard lock(mutex_);
  const std::size_t thread_index = device % carriers_.size();
  std::unique_ptr<Carrier>& carrier = carriers_[thread_index];
  if (!carrier) carrier = std::make_unique<Carrier>(*this, stacks_, thread_index);
  fiber.carrier_ = carrier.get();
  fiber.thread_index_ = thread_index;
  fiber.device_ = device;
}

bool Carriers::is_inside() const noexcept { return carrying_for == this; }

void Carriers::stop() noexcept {
  const std::lock_guard lock(mutex_);
  for (std::unique_ptr<Carrier>& carrier : carriers_) carrier.reset();
  while (stacks_.take()) {
  }
}

}  // namespace rondo
