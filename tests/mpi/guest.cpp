// A host that leaves MPI to Rondo, in two processes. Its argument picks how they behave.

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>
#include <vector>

#include "rondo/rondo.hpp"

namespace {

using namespace rondo;
using namespace std::chrono_literals;

void expect(bool holds, const char* what) {
  if (!holds) throw Error(Code::internal, what);
}

[[noreturn]] void be_stuck() {
  while (true) pause();
}

int throw_beside_busy_peer() {
  const Runtime runtime({.cpus = 2, .peer_timeout = 1h});
  if (runtime.process() == 0) be_stuck();
  throw Error(Code::not_found, "no shard");
}

int return_beside_busy_peer() {
  const Runtime runtime({.cpus = 2, .peer_timeout = 1h});
  if (runtime.process() == 0) be_stuck();
  return 7;
}

// Process 0 has work of its own, which lasts until the other has gone.
int outlast_peer(bool ends_runtime) {
  Runtime runtime({.cpus = 2, .peer_timeout = 1h});
  std::vector<pid_t> other{getpid()};
  runtime.attach(runtime.devices(), runtime.process()).broadcast("id", other, 1).get();
  if (runtime.process() == 1 && ends_runtime) return 0;
  if (runtime.process() == 1) std::exit(0);  // NOLINT(concurrency-mt-unsafe): as hosts do
  while (kill(other[0], 0) == 0) std::this_thread::sleep_for(5ms);
  expect(runtime.agree({}).wait().code() == Code::unavailable, "a call that cannot be met");
  std::puts("ok");
  return 0;
}

int fork_children() {
  Runtime runtime({.cpus = 2});
  for (const int wanted : {0, 9}) {
    const pid_t child = fork();
    if (child == 0) std::exit(wanted);  // NOLINT(concurrency-mt-unsafe): it has one thread
    int status = 0;
    waitpid(child, &status, 0);
    expect(WIFEXITED(status) && WEXITSTATUS(status) == wanted, "the child's status");
  }
  runtime.agree({}).get();
  if (runtime.process() == 0) std::puts("ok");
  return 0;
}

int start_from_two_threads() {
  std::jthread([] {
    const Runtime first({.cpus = 2});
    std::jthread([&] {
      try {
        const Runtime second({.cpus = 2});
      } catch (const Error& error) {
        if (error.code() == Code::failed_precondition && first.process() == 0) std::puts("ok");
      }
    }).join();
  }).join();
  return 0;
}

int check_threads() {
  const Runtime runtime({.cpus = 2});
  std::size_t count = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(thread.path() / "status");
    std::map<std::string, std::string> fields;
    for (std::string name; status >> name;) std::getline(status >> std::ws, fields[name]);
    if (fields["Name:"] != "rondo/mpi") continue;
    ++count;
    expect((std::stoull(fields["SigBlk:"], nullptr, 16) >> (SIGTERM - 1) & 1) != 0, "a mask");
  }
  expect(count > 1, "the names of MPI's threads");
  if (runtime.process() == 0) std::puts("ok");
  return 0;
}

int use_many_keys() {
  Runtime runtime({.cpus = 2});
  Replica self = runtime.attach(runtime.devices(), runtime.process());
  const auto bytes_after = [&](int first, int end) {
    for (int step = first; step < end; ++step) self.barrier(std::to_string(step)).get();
    return mallinfo2().uordblks;
  };
  const std::size_t warm = bytes_after(0, 200);
  expect(bytes_after(200, 1200) < warm + 50'000, "the memory for finished keys");
  const std::size_t before_teams = mallinfo2().uordblks;
  for (int step = 0; step < 4000; ++step) {
    const auto meet = [&](Replica& member) { member.barrier(std::to_string(step)).get(); };
    runtime.replicate(runtime.devices(), meet).get();
  }
  expect(mallinfo2().uordblks < before_teams + 160'000, "the memory for finished teams");
  if (runtime.process() == 0) std::puts("ok");
  return 0;
}

// Process 1 stops once its data has begun to come, and is woken when process 0 has given up and
// used its own buffer again.
int wake_after_failure() {
  Runtime runtime({.cpus = 2, .peer_timeout = 2s});
  Replica self = runtime.attach(runtime.devices(), runtime.process());
  std::vector<pid_t> sleeper{getpid()};
  self.broadcast("id", sleeper, 1).get();
  std::vector<std::uint8_t> data(std::size_t{96} << 20, self.rank() == 0 ? 1 : 0);
  const Future<void> call = self.broadcast("data", data, 0);
  if (self.rank() == 0) {
    std::ignore = call.wait();
    std::ranges::fill(data, 2);
    kill(sleeper[0], SIGCONT);
    be_stuck();
  }
  // The system reads it, so that this is no race in the eyes of a sanitizer.
  std::ifstream memory;
  memory.rdbuf()->pubsetbuf(nullptr, 0);
  memory.open("/proc/self/mem");
  while (memory.seekg(reinterpret_cast<std::streamoff>(data.data())).get() == 0) {
  }
  kill(getpid(), SIGSTOP);
  const bool has_failed = !call.wait().ok();
  expect(std::ranges::count(data, 2) == 0, "what the other wrote afterwards");
  expect(has_failed || std::ranges::count(data, 0) == 0, "the result");
  return 4;
}

}  // namespace

int main(int count, char** words) try {
  const std::map<std::string, int (*)()> behaviours{
      {"throws", throw_beside_busy_peer},
      {"returns", return_beside_busy_peer},
      {"outlasts", [] { return outlast_peer(true); }},
      {"outlasts_exit", [] { return outlast_peer(false); }},
      {"forks", fork_children},
      {"starters", start_from_two_threads},
      {"threads", check_threads},
      {"keys", use_many_keys},
      {"wakes", wake_after_failure}};
  return behaviours.at(count > 1 ? words[1] : "")();
} catch (const std::exception& error) {
  std::fprintf(stderr, "caught: %s\n", error.what());
  return 3;
}
