// What the command's verbs share: how it stands, and the runtime that the options ask for.
#pragma once

#include <functional>
#include <stop_token>
#include <thread>

#include "arguments.hpp"
#include "console.hpp"

namespace rondo::command {

inline constexpr const char* stopped_while_waiting =
    "stopped while waiting for the other processes to start";

enum class Exit { done = 0, failed = 1, refused = 2 };

/// What the end of the command needs to know, even after an exception.
struct Standing {
  Exit on_error = Exit::refused;
  /// Under a launcher, process 0 speaks for all.
  bool speaks = true;
  /// Whether the command's own launcher speaks for the job instead.
  bool has_launcher = false;
  std::size_t processes = 1;
  /// Whether standard output has its one JSON document already.
  bool has_printed = false;
};

Status status_of(const std::function<void()>& step);

/// To standard error, and as JSON to standard output.
void print_failure(const Status& failure, bool as_json);
int exit_status_for(const Status& failure, Exit on_error);

/// For a runtime in which processes that may have no program, and so no devices, tell each other
/// so.
RuntimeOptions lobby_setting(const Arguments& arguments);
/// While the result lives, a request on `stop` ends this process, unless the others come soon.
/// Nothing interrupts the wait for a process that does not come.
[[nodiscard]] std::jthread exit_if_stopped(const Arguments& arguments, const std::stop_token& stop,
                                           bool speaks = true);

/// Throws the first failure that any process has had so far. If `stop` is requested and the
/// others do not come, it ends this process.
void meet_other_processes(const Status& outcome, const Arguments& arguments, Standing& standing,
                          const std::stop_token& stop = {});

RuntimeOptions setting_for(const Group& devices, const Arguments& arguments, Console& console);

void run_bench(const Arguments& arguments, Standing& standing);
void run_generate(const Arguments& arguments, Standing& standing);

}  // namespace rondo::command
