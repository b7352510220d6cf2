#include "actor/timers.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>

#include "actor/own_threads.hpp"
#include "core/waiter.hpp"

namespace rondo {

struct Timers::State {
  boost::asio::io_context context{1};
  std::optional<OwnThread> thread{std::in_place, "rondo/clock", [this] {
                                    const auto keep_running = boost::asio::make_work_guard(context);
                                    const NoWaiting no_waiting;
                                    context.run();
                                  }};
};

Timers::Timers() : state_(std::make_unique<State>()) {}

Timers::~Timers() { stop(); }

void Timers::call_at(Instant when, std::function<void()> callback) {
  const auto timer = std::make_shared<boost::asio::steady_timer>(state_->context, when);
  timer->async_wait(
      [timer, callback = std::move(callback)](const auto& /*never_cancelled*/) { callback(); });
}

void Timers::stop() noexcept {
  state_->context.stop();
  state_->thread.reset();
}

}  // namespace rondo
