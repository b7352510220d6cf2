#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/inotify.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <random>
#include <thread>

#include "core/descriptor.hpp"
#include "jobs.hpp"
#include "program/checkpoint/checkpoint_file.hpp"

namespace rondo::test {
namespace {

// The command on the fixture's program. It prints to the files `out` and `errors`.
class Training {
 public:
  /// It starts with `ignored` ignored, and every other signal at its default.
  Training(const Scratch& scratch, std::vector<std::string> words, int ignored = SIGPIPE) {
    words.insert(words.begin(), {RONDO_COMMAND, "run", fixture_folder + "program.yaml", "--set",
                                 "epochs=60", "--threads", "2"});
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    REQUIRE(inotify_add_watch(renames_.number(), scratch.path().c_str(), IN_MOVED_TO) >= 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, scratch.write("out", "").c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&actions, 2, scratch.write("errors", "").c_str(), O_WRONLY, 0);
    sigset_t defaults;
    sigfillset(&defaults);
    sigdelset(&defaults, ignored);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    const auto before = std::signal(ignored, SIG_IGN);
    const int problem =
        posix_spawn(&id_, pointers[0], &actions, &attributes, pointers.data(), environ);
    std::signal(ignored, before);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(problem == 0);
  }
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;
  ~Training() {
    if (id_ != 0) end_with(SIGKILL);
  }

  void forget_saves() const {
    std::array<char, 1 << 14> events{};
    while (::read(renames_.number(), events.data(), events.size()) > 0) {
    }
  }

  /// Or its end.
  void await_save() const {
    pollfd event{.fd = renames_.number(), .events = POLLIN};
    siginfo_t end{};
    while (poll(&event, 1, 100) == 0 && end.si_pid == 0)
      waitid(P_PID, static_cast<id_t>(id_), &end, WEXITED | WNOHANG | WNOWAIT);
  }

  void send(int signal) const { kill(id_, signal); }

  /// The exit status, or minus the signal that ended it. Signal 0 only waits.
  int end_with(int signal) {
    kill(id_, signal);
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

 private:
  Descriptor renames_{inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
  pid_t id_ = 0;
};

std::string printed_result(const Scratch& scratch) {
  const std::string out = scratch.read("out");
  return out.substr(0, out.find("samples_per_second"));
}

bool has_said(const Scratch& scratch, std::string_view words) {
  return scratch.read("errors").find(words) != std::string::npos;
}

TEST_CASE("the command, killed at random moments, ends as it does when left alone") {
  const Scratch scratch;
  REQUIRE(Training(scratch, {}).end_with(0) == 0);
  const std::string expected = printed_result(scratch);
  const std::vector<std::string> words{"--checkpoint", scratch.path("saved"), "--resume",
                                       "--checkpoint-every", "1"};
  std::mt19937 random(4);
  int kills = 0;
  for (int status = -1; status != 0;) {
    const bool is_first = !std::filesystem::exists(scratch.path("saved"));
    Training training(scratch, words);
    training.await_save();
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    status = training.end_with(kills < 30 ? SIGKILL : 0);
    REQUIRE((status == 0 || status == -SIGKILL));
    CHECK(has_said(scratch, is_first ? "starting afresh" : "resuming from"));
    if (status != 0) ++kills;
  }
  CHECK(kills > 0);
  CHECK(printed_result(scratch) == expected);
  CHECK(!std::filesystem::exists(scratch.path("saved.partial")));
}

TEST_CASE("a signal makes the command save, and say how to go on") {
  const Scratch scratch;
  const std::string path = scratch.path("saved");
  Training training(
      scratch, {"--checkpoint", path, "--checkpoint-every", "50", "--set", "epochs=1000000000"});
  training.await_save();
  CHECK(training.end_with(GENERATE(SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU)) == 1);
  CHECK(has_said(scratch, "cancelled: the program was stopped, and is saved in"));
  CHECK(CheckpointFile(path).state().program->graphs.at("train").runs >= 50);
  CHECK(Training(scratch, {"--checkpoint", path}).end_with(0) == 2);
  CHECK(has_said(scratch, "exists already; go on from it with --resume"));
}

TEST_CASE(
    "a job goes on past a signal that it was started with ignored, and keeps its checkpoint") {
  const Scratch scratch;
  const std::vector<std::string> words{"--checkpoint",
                                       scratch.path("saved"),
                                       "--checkpoint-every",
                                       "50",
                                       "--set",
                                       "epochs=1000000000",
                                       "--resume"};
  Training training(scratch, words, SIGHUP);
  training.await_save();
  training.send(SIGHUP);
  const Scratch rival;
  CHECK(Training(rival, words).end_with(0) == 2);
  CHECK(has_said(rival, "the checkpoint of another job"));
  for (int save = 0; save < 3; ++save) {
    training.forget_saves();
    training.await_save();
  }
  CHECK(training.end_with(SIGKILL) == -SIGKILL);
}

TEST_CASE("the command refuses checkpoint options that make no sense") {
  const Scratch scratch;
  for (const std::vector<std::string>& words :
       {std::vector<std::string>{"--resume"},
        {"--checkpoint-every", "5"},
        {"--checkpoint", ""},
        {"--checkpoint", scratch.path("saved"), "--checkpoint-every", "0"}}) {
    CHECK(Training(scratch, words).end_with(0) == 2);
    CHECK(has_said(scratch, "--checkpoint"));
  }
}

}  // namespace
}  // namespace rondo::test
