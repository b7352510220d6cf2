#include "launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <random>
#include <stop_token>
#include <string>
#include <utility>

#include "children.hpp"
#include "machine.hpp"
#include "output.hpp"
#include "rondo/launcher.hpp"
#include "signals.hpp"

namespace rondo::command {
namespace {

// After one has failed, the others get this long to say why, and to end by themselves.
constexpr std::chrono::seconds time_to_follow{3};

std::string random_digits() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::string account_of(const Children::Ending& ending) {
  if (ending.signal == 0)
    return fmt::format("process {} has exited with status {}", ending.process, ending.status);
  return fmt::format("process {} was killed by signal {} ({})", ending.process, ending.signal,
                     strsignal(ending.signal));  // NOLINT(concurrency-mt-unsafe): one thread asks
}

void start_children(Children& children, std::span<const char* const> words, std::size_t count,
                    bool is_idle) {
  const std::string job = random_digits();
  const std::string secret = random_digits();
  for (std::size_t process = 0; process < count; ++process) {
    children.start(
        words, {fmt::format("RONDO_PROCESS={}", process), fmt::format("RONDO_PROCESSES={}", count),
                "RONDO_JOB=" + job, "RONDO_SECRET=" + secret,
                "RONDO_STORE=", fmt::format("RONDO_LAUNCHER={}", getpid()),
                "RONDO_SHARE=" + (is_idle ? std::to_string(process) : "")});
  }
}

// What the children's endings add up to.
class Outcome {
 public:
  void note(const Children::Ending& ending) {
    if (ending.process == 0) has_first_spoken_ = ending.signal == 0 && ending.status <= 2;
    if (ending.signal != 0) Console().print_line("rondo: " + account_of(ending));
    if (ending.status == 0 && ending.signal == 0) return;
    if (!limit_) limit_ = std::chrono::steady_clock::now() + time_to_follow;
    // Those that have only noticed a death may be waited for before the one that has died.
    if (!cause_ || (cause_->signal == 0 && ending.signal != 0)) cause_ = ending;
  }

  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> limit() const {
    return limit_;
  }

  // Process 0 speaks for the job. If it could not, a reader of JSON is still owed a document.
  [[nodiscard]] int conclude(bool as_json) const {
    if (!cause_) return 0;
    if (!has_first_spoken_ && cause_->signal == 0)
      Console().print_line("rondo: " + account_of(*cause_));
    if (!has_first_spoken_ && as_json) print_json(Status(Code::unavailable, account_of(*cause_)));
    return cause_->signal != 0 ? static_cast<int>(Exit::failed) : cause_->status;
  }

 private:
  std::optional<Children::Ending> cause_;
  std::optional<std::chrono::steady_clock::time_point> limit_;
  bool has_first_spoken_ = false;
};

Outcome run_children(std::span<const char* const> words, const Arguments& arguments) {
  // Asked once, before anything of the job's own is running.
  const bool is_idle = detail::has_machine_to_itself();
  Children children;
  std::atomic<bool> is_asked = false;
  // A benchmark has nothing to save, so a signal ends this process, and with it the children.
  std::optional<Signals> signals;
  std::unique_ptr<Signals, Signals::StopAnswering> answering;
  if (arguments.action != Arguments::Action::bench) {
    answering = signals.emplace().on_quit([&](bool is_from_terminal) {
      if (!is_from_terminal) is_asked = true;
      Children::wake();
    });
  }
  const std::stop_token stop = signals ? signals->token() : std::stop_token();
  const std::stop_callback waking(stop, Children::wake);
  // They inherit the mask, so a signal that comes while one starts is kept for it.
  start_children(children, words, *arguments.processes, is_idle);

  Outcome outcome;
  bool has_passed_stop_on = false;
  while (!children.are_all_gone()) {
    if (stop.stop_requested() && !std::exchange(has_passed_stop_on, true))
      children.send_to_all(Signals::stop_request());
    if (is_asked.exchange(false)) children.send_to_all(SIGQUIT);
    if (const std::optional<Children::Ending> ending = children.wait(outcome.limit())) {
      outcome.note(*ending);
    } else if (outcome.limit() && std::chrono::steady_clock::now() >= *outcome.limit()) {
      break;
    }
  }
  return outcome;
}

}  // namespace

int launch(std::span<const char* const> words, const Arguments& arguments, Standing& standing) {
  if (const auto sign = arguments.runtime.is_alone ? std::nullopt : detail::launcher_sign()) {
    throw Error(Code::failed_precondition,
                fmt::format("a launcher has started this process among others ({}), so with "
                            "--processes each would run the whole job; leave that out, or add "
                            "--alone if it is what you want",
                            *sign));
  }
  const Outcome outcome = run_children(words, arguments);
  standing.on_error = Exit::failed;
  standing.has_printed = true;
  return outcome.conclude(arguments.json);
}

// A grandchild inherits the variable too, but has another parent.
bool is_launched_child() {
  const char* const launcher = std::getenv("RONDO_LAUNCHER");  // NOLINT(concurrency-mt-unsafe)
  return launcher != nullptr && launcher == std::to_string(getppid());
}

void take_share_of_host(std::size_t processes, RuntimeOptions& options) {
  options.is_alone = false;
  if (options.threads == 0) options.threads = std::max<std::size_t>(count_cores() / processes, 1);
  const char* const share = std::getenv("RONDO_SHARE");  // NOLINT(concurrency-mt-unsafe)
  if (share != nullptr && *share != '\0')
    detail::take_own_cores(std::strtoul(share, nullptr, 10), processes, options.threads);
}

}  // namespace rondo::command
