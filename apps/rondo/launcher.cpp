#include "launcher.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>
#include <random>
#include <sstream>
#include <stop_token>
#include <string>
#include <utility>

#include "children.hpp"
#include "healing_supervisor.hpp"
#include "machine.hpp"
#include "output.hpp"
#include "signals.hpp"

namespace rondo::command {
namespace {

std::string random_digits() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::string variable_of_launcher(const char* name) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
  return text != nullptr ? text : "";
}

// For a job that ends with the first of its processes to fail.
class StrictSupervisor final : public Supervisor {
 public:
  StrictSupervisor(const Arguments& arguments, HealingSupervisor::StartChild start_child)
      : arguments_(arguments), start_child_(std::move(start_child)) {}

  void start_children() override {
    for (std::size_t process = 0; process < *arguments_.processes; ++process) start_child_({}, {});
  }

  void note(const std::optional<Children::Ending>& ending) override {
    if (!ending) return;
    if (ending->process == 0) has_first_spoken_ = ending->signal == 0 && ending->status <= 2;
    if (ending->signal != 0) Console().print_line("rondo: " + ending->account());
    if (ending->status == 0 && ending->signal == 0) return;
    end_within(time_to_follow);
    // Processes that have only noticed a death may be waited for before the one that has died.
    if (!cause_ || (cause_->signal == 0 && ending->signal != 0)) cause_ = ending;
  }

  // Process 0 speaks for the job. If it could not, a reader of JSON is still owed a document.
  [[nodiscard]] int conclude() override {
    if (!cause_) return 0;
    if (!has_first_spoken_ && cause_->signal == 0)
      Console().print_line("rondo: " + cause_->account());
    if (!has_first_spoken_ && arguments_.json)
      print_json(Status(Code::unavailable, cause_->account()));
    return cause_->signal != 0 ? static_cast<int>(Exit::failed) : cause_->status;
  }

 private:
  const Arguments& arguments_;
  HealingSupervisor::StartChild start_child_;
  std::optional<Children::Ending> cause_;
  bool has_first_spoken_ = false;
};

HealingSupervisor::StartChild child_starter(Children& children, std::span<const char* const> words,
                                            std::size_t count) {
  // Asked once, before anything of the job's own is running.
  const bool is_idle = detail::has_machine_to_itself();
  const std::string job = random_digits();
  const std::string secret = random_digits();
  return [=, &children](std::vector<std::string> variables, const std::vector<int>& files) {
    const std::size_t process = children.size();
    variables.insert(
        variables.end(),
        {fmt::format("RONDO_PROCESS={}", process),
         fmt::format("RONDO_PROCESSES={}", std::max(count, process + 1)), "RONDO_JOB=" + job,
         "RONDO_SECRET=" + secret, "RONDO_STORE=", fmt::format("RONDO_LAUNCHER={}", getpid()),
         fmt::format("RONDO_SHARE={}", is_idle ? "1" : "")});
    children.start(words, variables, files);
  };
}

// The children are gone when it returns, and the supervisor can only conclude.
std::unique_ptr<Supervisor> run_children(std::span<const char* const> words,
                                         const Arguments& arguments) {
  Children children;
  HealingSupervisor::StartChild start_child = child_starter(children, words, *arguments.processes);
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
  std::unique_ptr<Supervisor> supervisor;
  if (arguments.action == Arguments::Action::run) {
    supervisor =
        std::make_unique<HealingSupervisor>(arguments, children, std::move(start_child), stop);
  } else {
    supervisor = std::make_unique<StrictSupervisor>(arguments, std::move(start_child));
  }
  // They inherit the mask, so a signal that comes while one starts is kept for it.
  supervisor->start_children();

  bool has_passed_stop_on = false;
  while (!children.are_all_gone()) {
    if (stop.stop_requested() && !std::exchange(has_passed_stop_on, true))
      children.send_to_all(Signals::stop_request());
    if (is_asked.exchange(false)) children.send_to_all(SIGQUIT);
    const std::optional<Children::Ending> ending = children.wait(supervisor->next_look());
    supervisor->note(ending);
    if (!ending && supervisor->limit() && std::chrono::steady_clock::now() >= *supervisor->limit())
      break;
  }
  return supervisor;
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
  const std::unique_ptr<Supervisor> supervisor = run_children(words, arguments);
  standing.on_error = Exit::failed;
  standing.has_printed = true;
  return supervisor->conclude();
}

// A grandchild inherits the variable too, but has another parent.
bool is_launched_child() {
  return variable_of_launcher("RONDO_LAUNCHER") == std::to_string(getppid());
}

std::size_t id_of_child() {
  return std::strtoul(variable_of_launcher("RONDO_PROCESS").c_str(), nullptr, 10);
}

LauncherFiles take_launcher_files() {
  LauncherFiles files;
  std::istringstream(variable_of_launcher("RONDO_LAUNCHER_FILES")) >> files.store >> files.report;
  for (const int file : {files.store, files.report}) fcntl(file, F_SETFD, FD_CLOEXEC);
  return files;
}

void wake_launcher() { kill(getppid(), SIGCHLD); }

void take_share_of_host(std::size_t process, std::size_t processes, RuntimeOptions& options) {
  // They are counted before this process keeps to a share of them.
  static const std::size_t cores = count_cores();
  options.is_alone = false;
  if (options.threads == 0) options.threads = std::max<std::size_t>(cores / processes, 1);
  if (!variable_of_launcher("RONDO_SHARE").empty())
    detail::take_own_cores(process, processes, options.threads);
}

}  // namespace rondo::command
