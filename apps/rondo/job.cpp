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

void exit_when_stopped(const std::stop_token& have_met, const std::stop_token& stop, bool speaks,
                       bool as_json) {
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
  if (speaks) print_failure({Code::cancelled, stopped_while_waiting}, as_json);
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

void print_failure(const Status& failure, bool as_json) {
  Console().print_line(fmt::format("rondo: {}: {}", name_of(failure.code()), failure.message()));
  // A second failure is ignored: the first is on standard error already.
  if (as_json) std::ignore = status_of([&] { print_json(failure); });
}

int exit_status_for(const Status& failure, Exit on_error) {
  return static_cast<int>(failure.code() == Code::cancelled ? Exit::failed : on_error);
}

RuntimeOptions lobby_setting(const Arguments& arguments) {
  const RuntimeOptions& given = arguments.runtime;
  return {.cpus = 1, .threads = 1, .is_alone = given.is_alone, .peer_timeout = given.peer_timeout};
}

std::jthread exit_if_stopped(const Arguments& arguments, const std::stop_token& stop, bool speaks) {
  const bool has_others = arguments.processes || arguments.joins ||
                          (!arguments.runtime.is_alone && detail::launcher_sign());
  if (!has_others || !stop.stop_possible()) return {};
  return std::jthread(exit_when_stopped, stop, speaks, arguments.json);
}

void meet_other_processes(const Status& outcome, const Arguments& arguments, Standing& standing,
                          const std::stop_token& stop) {
  std::jthread watch = exit_if_stopped(arguments, stop);
  Runtime lobby(lobby_setting(arguments));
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
