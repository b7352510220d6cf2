#include "job.hpp"

#include <fmt/core.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <tuple>

#include "machine.hpp"
#include "output.hpp"
#include "rondo/launcher.hpp"

namespace rondo::command {
namespace {

// Nothing interrupts the wait for a process that does not come, and there is no work to save yet.
// So a request to stop ends this process, unless the others come soon enough to be told.
void exit_when_stopped(const std::stop_token& have_met, const std::stop_token& stop, bool as_json) {
  constexpr std::chrono::seconds time_to_meet{2};
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never_notified;
  std::stop_source either;
  const std::stop_callback on_stop(stop, [&] { either.request_stop(); });
  const std::stop_callback on_meeting(have_met, [&] { either.request_stop(); });
  never_notified.wait(lock, either.get_token(), [] { return false; });
  never_notified.wait_for(lock, have_met, time_to_meet, [] { return false; });
  if (have_met.stop_requested()) return;
  const Status cause(Code::cancelled, "stopped while waiting for the other processes to start");
  Console().print_line("rondo: cancelled: " + cause.message());
  if (as_json) std::ignore = status_of([&] { print_json(cause); });
  std::_Exit(static_cast<int>(Exit::failed));
}

}  // namespace

Status status_of(const std::function<void()>& step) {
  try {
    step();
    return {};
  } catch (...) {
    return caught_status();
  }
}

// A process that has no program has no devices either, so the news needs a runtime of its own.
void meet_other_processes(const Status& outcome, const Arguments& arguments, Standing& standing,
                          const std::stop_token& stop) {
  const RuntimeOptions& given = arguments.runtime;
  std::jthread watch;
  if (!given.is_alone && stop.stop_possible() && detail::launcher_sign())
    watch = std::jthread(exit_when_stopped, stop, arguments.json);
  Runtime lobby(
      {.cpus = 1, .threads = 1, .is_alone = given.is_alone, .peer_timeout = given.peer_timeout});
  watch = {};
  standing.speaks = lobby.process() == 0;
  standing.processes = lobby.processes();
  lobby.agree(outcome).get();
}

RuntimeOptions setting_for(const Group& devices, const Arguments& arguments, Console& console) {
  RuntimeOptions setting = arguments.runtime;
  setting.devices = devices;
  if (arguments.places_on_gpu) setting.cards = spread_over_cards(devices);
  setting.log = [&console](LogLevel level, std::string_view message) {
    console.print_line(fmt::format("rondo: {}: {}", name_of(level), message));
  };
  return setting;
}

}  // namespace rondo::command
