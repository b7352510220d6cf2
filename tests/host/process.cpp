// Rondo as a guest in a process that has nothing else. The argument names the case to check.
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <latch>
#include <map>
#include <rondo/rondo.hpp>
#include <set>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>

namespace {

using namespace rondo;
using namespace std::chrono_literals;

constexpr int skipped = 77;

void require(bool holds, const std::string& failure) {
  if (!holds) throw std::runtime_error(failure);
}

void require_error(FunctionRef<void()> action, Code code, const char* words) {
  try {
    action();
  } catch (const Error& error) {
    return require(
        error.code() == code && error.status().message().find(words) != std::string::npos,
        std::string("another error: ") + error.what());
  }
  require(false, std::string("no error with the words: ") + words);
}

// The timed wait runs no kernel, so it ends only if the pool's own threads do.
void use_the_pool(Runtime& runtime) {
  const Future<Tensors> total =
      reduce_sum(expand(runtime.value(Tensor::scalar(2.0F)), {1 << 19})).future();
  require(total.wait_for(60s), "the pool does no work");
  require(total.get()[0].elements<float>()[0] == 1 << 20, "the sum is wrong");
}

void use_replicas(Runtime& runtime) {
  runtime.replicate(runtime.devices(), [](Replica& self) { self.barrier("all").get(); }).get();
}

std::set<std::filesystem::path> threads() {
  return {std::filesystem::directory_iterator("/proc/self/task"), {}};
}

std::string status_field(const std::filesystem::path& thread, const std::string& name) {
  std::ifstream status(thread / "status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name + ":\t")) return line.substr(name.size() + 2);
  }
  return {};
}

void check_signals() {
  // A sanitizer starts a thread of its own along with the first of the program's.
  std::thread([] {}).join();
  const std::set<std::filesystem::path> before = threads();
  const std::string own_name = status_field("/proc/self", "Name");
  Runtime runtime({.cpus = 2});
  use_the_pool(runtime);
  use_replicas(runtime);
  std::set<std::string> names;
  for (const std::filesystem::path& thread : threads()) {
    if (!before.contains(thread)) names.insert(status_field(thread, "Name"));
  }
  require(names == std::set<std::string>{"rondo/clock", "rondo/pool", "rondo/replicas"},
          "the threads are not those of Rondo");
  require(status_field("/proc/self", "Name") == own_name, "the host's thread has been renamed");

  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGRTMIN + 1}) {
    sigset_t only;
    sigset_t earlier;
    sigemptyset(&only);
    sigaddset(&only, signal);
    pthread_sigmask(SIG_BLOCK, &only, &earlier);
    require(sigismember(&earlier, signal) == 0, "the host's mask has been changed");
    kill(getpid(), signal);
    // Each of Rondo's threads now wakes, and would end the process if it took the signal.
    use_the_pool(runtime);
    use_replicas(runtime);
    const timespec at_once{};
    require(sigtimedwait(&only, nullptr, &at_once) == signal, "a signal has been taken");
  }
}

bool can_start_a_thread() try {
  std::thread([] {}).join();
  return true;
} catch (const std::system_error&) {
  return false;
}

void check_thread_limit() {
  Runtime runtime({.cpus = 2});
  // The limit does not hold for root.
  constexpr uid_t nobody = 65534;
  const rlimit none{};
  if ((getuid() == 0 && setuid(nobody) != 0) || setrlimit(RLIMIT_NPROC, &none) != 0 ||
      can_start_a_thread()) {
    std::_Exit(skipped);
  }
  require_error([] { const Runtime second; }, Code::resource_exhausted, "thread");
  require_error([&] { use_replicas(runtime); }, Code::resource_exhausted, "thread");
  use_the_pool(runtime);
  // A leak checker would need a thread.
  std::_Exit(0);
}

void in_a_child(FunctionRef<void()> check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(100);
    try {
      check();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the child: %s\n", error.what());
      std::_Exit(1);
    }
    std::_Exit(0);
  }
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "the child has failed");
}

void use_new_runtimes() {
  for (const std::size_t count : {1U, 2U}) {
    Runtime runtime({.cpus = 2, .threads = count});
    use_the_pool(runtime);
    use_replicas(runtime);
  }
}

void check_fork_at_work(Runtime& runtime) {
  std::latch started(1);
  std::latch forked(1);
  const Future<void> task = runtime.submit(cpu(0), [&] {
    started.count_down();
    forked.wait();
  });
  started.wait();
  in_a_child([] {
    require_error([] { const Runtime second; }, Code::failed_precondition, "forked child");
  });
  forked.count_down();
  task.get();
}

void check_fork() {
  std::optional<Future<int>> outlives;
  {
    Runtime runtime({.cpus = 2});
    use_the_pool(runtime);
    use_replicas(runtime);
    outlives = runtime.submit(cpu(0), [] { return 5; });
    outlives->get();
    const Promise<void> never = runtime.promise<void>();
    in_a_child([&] {
      const auto is_refused = [](FunctionRef<void()> action) {
        require_error(action, Code::failed_precondition, "forked child");
      };
      is_refused([&] { use_the_pool(runtime); });
      is_refused([&] { use_replicas(runtime); });
      is_refused([&] { return runtime.describe(); });
      is_refused([&] { return never.future().wait_for(0s); });
      require(runtime.submit(cpu(0), [] {}).ready(), "a poll or a callback would wait for ever");
      // ThreadSanitizer ends a child that starts a thread, if its parent had several.
#ifndef __SANITIZE_THREAD__
      use_new_runtimes();
#endif
    });
    check_fork_at_work(runtime);
    use_the_pool(runtime);
  }
  in_a_child([&] {
    require(outlives->get() == 5, "a result has been lost");
    outlives.reset();
    use_new_runtimes();
  });
}

void check_standard_error() {
  std::array<int, 2> ends{};
  const int terminal = dup(STDERR_FILENO);
  require(pipe(ends.data()) == 0 && dup2(ends[1], STDERR_FILENO) >= 0, "there is no pipe");
  const auto next_line = [&] {
    std::string line;
    for (char next = 0; read(ends[0], &next, 1) == 1 && next != '\n';) line += next;
    return line;
  };
  const auto lose_a_failure = [](const RuntimeOptions& options, const char* words) {
    Runtime runtime(options);
    const auto task = [words] { throw Error(Code::not_found, words); };
    require(runtime.submit(cpu(0), task).wait_for(60s), "the task has not run");
  };
  lose_a_failure({.log_level = LogLevel::off}, "silenced");
  lose_a_failure({.log = [](LogLevel, std::string_view) {}}, "redirected");
  lose_a_failure({}, "overlooked");
  const std::string unread = next_line();
  Runtime runtime({.cpus = 2, .stall_after = 1ms});
  std::string stall;
  {
    const Future<void> lonely = runtime.attach(runtime.devices(), 0).barrier("lonely");
    stall = next_line();
  }
  dup2(terminal, STDERR_FILENO);
  require(unread.starts_with("rondo: warning: ") && unread.ends_with("overlooked"), unread);
  require(stall.starts_with("rondo: warning: stalled: "), stall);
}

}  // namespace

int main(int /*count*/, char** arguments) try {
  const std::map<std::string, void (*)()> cases{{"signals", check_signals},
                                                {"thread_limit", check_thread_limit},
                                                {"fork", check_fork},
                                                {"standard_error", check_standard_error}};
  cases.at(arguments[1])();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
