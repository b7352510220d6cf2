#include "actor/timers.hpp"

#include <fcntl.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <map>
#include <mutex>
#include <optional>

#include "actor/own_threads.hpp"
#include "core/waiter.hpp"

namespace rondo {

struct Timers::State {
  boost::asio::io_context context{1};
  /// Guards the map, which has a duplicate of each descriptor that has been watched.
  std::mutex mutex;
  std::map<int, boost::asio::posix::stream_descriptor> watched;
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

bool Timers::call_when_readable(int descriptor, std::function<void()> callback) {
  const std::lock_guard lock(state_->mutex);
  auto& watched = state_->watched.try_emplace(descriptor, state_->context).first->second;
  if (!watched.is_open()) {
    const int duplicate = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0) return false;
    watched.assign(duplicate);
  }
  watched.async_wait(
      boost::asio::posix::stream_descriptor::wait_read,
      [callback = std::move(callback)](const auto& /*never_cancelled*/) { callback(); });
  return true;
}

void Timers::stop() noexcept {
  state_->context.stop();
  state_->thread.reset();
}

}  // namespace rondo
