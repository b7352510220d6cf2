#include "signals.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>

#include "rondo/status.hpp"

namespace rondo::command {
namespace {

// timeout(1) and some shells deliver one signal twice, to the process and to its group. A clean
// stop gets this long before a second signal counts.
constexpr std::chrono::milliseconds grace{250};

sigset_t handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, Signals::stop_request()})
    sigaddset(&signals, signal);
  for (const int warning : {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    // One that the job was started with ignored, as by nohup, stays so.
    struct sigaction action = {};
    sigaction(warning, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, warning);
  }
  return signals;
}

// For a line of /proc/self/maps, which starts with a range of addresses and may end with a path.
std::string_view file_at(std::uintptr_t address, std::string_view line) {
  std::uintptr_t first = 0;
  std::uintptr_t last = 0;
  const char* const dash = std::from_chars(line.begin(), line.end(), first, 16).ptr;
  if (dash != line.end()) std::from_chars(dash + 1, line.end(), last, 16);
  if (address < first || address >= last) return {};
  return line.substr(std::min(line.find('/'), line.size()));
}

// As a signal handler, it takes no lock and allocates nothing.
void on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  static std::atomic_flag is_reported;
  while (is_reported.test_and_set()) pause();
  std::array<char, PATH_MAX + 128> line{};
  std::size_t length = 0;
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  while (fault->si_code == BUS_ADRERR && length < line.size() &&
         read(maps, &line[length], 1) == 1) {
    if (line[length++] != '\n') continue;
    const std::string_view file = file_at(reinterpret_cast<std::uintptr_t>(fault->si_addr),
                                          {line.data(), std::exchange(length, 0) - 1});
    if (file.empty()) continue;
    for (const std::string_view part :
         {std::string_view("rondo: failed_precondition: \""), file,
          std::string_view("\" was cut short or became unreadable while the program had it mapped; "
                           "replace such a file by renaming a new one over it\n")})
      std::ignore = write(STDERR_FILENO, part.data(), part.size());
    _exit(1);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void report_truncated_files() {
  struct sigaction action = {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

Signals::Signals() : handled_(handled_signals()) {
  pthread_sigmask(SIG_BLOCK, &handled_, nullptr);
  try {
    listener_ = std::jthread([this](const std::stop_token& closing) { listen(closing); });
  } catch (const std::system_error& error) {
    throw Error(Code::resource_exhausted,
                "the thread that takes signals cannot start: " + error.code().message() +
                    "; raise the limit on threads (ulimit -u, or the cgroup's pids.max)");
  }
}

Signals::~Signals() {
  listener_.request_stop();
  pthread_kill(listener_.native_handle(), SIGINT);
}

std::unique_ptr<Signals, Signals::StopAnswering> Signals::on_quit(Answer answer) {
  set_answer(std::move(answer));
  return {this, {}};
}

void Signals::set_answer(Answer answer) {
  const std::lock_guard lock(answer_mutex_);
  answer_ = std::move(answer);
}

// A warning may be repeated, as SIGXCPU is each second, and SIGTERM may follow it. Neither must cut
// the save short, so only Ctrl-C and SIGTERM are counted.
int Signals::wait_for_stop() {
  while (true) {
    siginfo_t origin{};
    const int signal = sigwaitinfo(&handled_, &origin);
    if (signal == SIGINT || signal == SIGTERM) return signal;
    if (signal == SIGQUIT) {
      const std::lock_guard lock(answer_mutex_);
      if (answer_) answer_(origin.si_code == SI_KERNEL);
    } else if (signal > 0) {
      source_.request_stop();
    }
  }
}

void Signals::listen(const std::stop_token& closing) {
  wait_for_stop();
  if (closing.stop_requested()) return;
  const auto deadline = std::chrono::steady_clock::now() + grace;
  source_.request_stop();

  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, closing, deadline, [] { return false; });
  if (closing.stop_requested()) return;
  const int signal = wait_for_stop();
  if (closing.stop_requested()) return;
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &handled_, nullptr);
  std::raise(signal);
}

}  // namespace rondo::command
