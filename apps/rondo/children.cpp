#include "children.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "rondo/status.hpp"

namespace rondo::command {
namespace {

constexpr int cannot_execute = 127;

sigset_t child_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return signals;
}

std::vector<const char*> environment_with(const std::vector<std::string>& variables) {
  std::vector<const char*> entries;
  entries.reserve(variables.size());
  for (const std::string& variable : variables) entries.push_back(variable.c_str());
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto replaces = [&](std::string_view variable) {
      return std::string_view(*entry).starts_with(variable.substr(0, variable.find('=') + 1));
    };
    if (std::ranges::none_of(variables, replaces)) entries.push_back(*entry);
  }
  entries.push_back(nullptr);
  return entries;
}

// The parent has other threads, so between fork and exec nothing may lock or allocate.
[[noreturn]] void become_child(pid_t parent, bool has_input, std::span<const int> files,
                               const char* program, const char* const* words,
                               const char* const* environment) {
  // The parent may have died before it could be watched.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(cannot_execute);
  if (!has_input) {
    close(STDIN_FILENO);
    open("/dev/null", O_RDONLY);
  }
  for (const int file : files) fcntl(file, F_SETFD, 0);
  const sigset_t inherited = child_signal();
  pthread_sigmask(SIG_UNBLOCK, &inherited, nullptr);
  execve(program, const_cast<char* const*>(words), const_cast<char* const*>(environment));
  _exit(cannot_execute);
}

}  // namespace

std::string Children::Ending::fate() const {
  if (signal == 0) return fmt::format("has exited with status {}", status);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): one thread asks
  return fmt::format("was killed by signal {} ({})", signal, strsignal(signal));
}

std::string Children::Ending::account() const {
  return fmt::format("process {} {}", process, fate());
}

Children::Children() {
  // Children of a process that ignores the signal cannot be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t awaited = child_signal();
  pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
}

Children::~Children() {
  send_to_all(SIGKILL);
  for (const pid_t id : ids_) {
    if (id != 0) waitpid(id, nullptr, 0);
  }
  for (const pid_t id : dismissed_) waitpid(id, nullptr, 0);
}

void Children::start(std::span<const char* const> words, const std::vector<std::string>& variables,
                     const std::vector<int>& files) {
  // Run by the link's own name, the children would be listed as "exe".
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<const char*> arguments(words.begin(), words.end());
  arguments.push_back(nullptr);
  const std::vector<const char*> environment = environment_with(variables);
  ids_.reserve(ids_.size() + 1);
  const pid_t parent = getpid();
  const pid_t id = fork();
  if (id == 0)
    become_child(parent, ids_.empty(), files, program.c_str(), arguments.data(),
                 environment.data());
  if (id < 0) {
    throw Error(Code::resource_exhausted, fmt::format("process {} cannot start: {}", ids_.size(),
                                                      std::generic_category().message(errno)));
  }
  ids_.push_back(id);
}

bool Children::is_stopped(std::size_t process) const {
  siginfo_t news{};
  return is_running(process) &&
         waitid(P_PID, static_cast<id_t>(ids_[process]), &news, WSTOPPED | WNOHANG | WNOWAIT) ==
             0 &&
         news.si_pid != 0;
}

void Children::kill_stopped() const {
  for (std::size_t process = 0; process < ids_.size(); ++process) {
    if (is_stopped(process)) kill(ids_[process], SIGKILL);
  }
}

bool Children::are_all_gone() const {
  return std::ranges::all_of(ids_, [](pid_t id) { return id == 0; });
}

void Children::send_to_all(int signal) const {
  for (const pid_t id : ids_) {
    if (id != 0) kill(id, signal);
  }
}

void Children::dismiss(std::size_t process) {
  dismissed_.push_back(std::exchange(ids_[process], 0));
  kill(dismissed_.back(), SIGKILL);
}

std::optional<Children::Ending> Children::wait(
    std::optional<std::chrono::steady_clock::time_point> limit) {
  if (const std::optional<Ending> ending = reap()) return ending;
  timespec left{};
  if (limit) {
    const std::chrono::nanoseconds time = *limit - std::chrono::steady_clock::now();
    const auto count = std::max<std::chrono::nanoseconds::rep>(time.count(), 0);
    left = {.tv_sec = count / 1'000'000'000, .tv_nsec = count % 1'000'000'000};
  }
  const sigset_t awaited = child_signal();
  sigtimedwait(&awaited, nullptr, limit ? &left : nullptr);
  return reap();
}

void Children::wake() { kill(getpid(), SIGCHLD); }

std::optional<Children::Ending> Children::reap() {
  for (std::size_t process = 0; process < ids_.size(); ++process) {
    int status = 0;
    if (ids_[process] == 0 || waitpid(ids_[process], &status, WNOHANG) <= 0) continue;
    ids_[process] = 0;
    if (WIFSIGNALED(status)) return Ending{.process = process, .signal = WTERMSIG(status)};
    return Ending{.process = process, .status = WEXITSTATUS(status)};
  }
  return std::nullopt;
}

}  // namespace rondo::command
