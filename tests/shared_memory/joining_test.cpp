#include <unistd.h>

#include <future>

#include "core/fail.hpp"
#include "job.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

Status status_of_joining(const Peers& peers) {
  return status_of([&] { join_shared_memory(peers); });
}

TEST_CASE("two processes with different secrets both say so") {
  const Job job(2);
  Peers other = job.peers(1);
  other.secret = GENERATE("sesamE", "sesame!", "sesam", "");
  auto later = std::async(std::launch::async, status_of_joining, other);
  check_error(status_of_joining(job.peers(0)), Code::failed_precondition,
              {"process 1 has another secret"});
  check_error(later.get(), Code::failed_precondition, {"process 0 has another secret"});
}

TEST_CASE("a stranger is turned away, and the job starts without it") {
  const Job job(2);
  const bool is_of_another_user = GENERATE(false, true);
  if (is_of_another_user && geteuid() != 0) return;
  // The stranger has no part in the store, but can read it.
  const Child stranger([&] {
    Peers peers = job.peers(1);
    peers.tell = [](const std::string&, const std::string&) {};
    if (!is_of_another_user) peers.secret = "barley";
    if (is_of_another_user && setuid(65534) != 0) return;
    if (status_of_joining(peers).code() == Code::failed_precondition) _exit(3);
  });
  Peers late = job.peers(1);
  int status_of_stranger = 0;
  late.ask = [&, ask = late.ask](std::size_t process, const std::string& name) {
    status_of_stranger = stranger.exit_status();
    return ask(process, name);
  };
  auto first = std::async(std::launch::async, &Job::join, &job, 0);
  const std::unique_ptr<Network> second = join_shared_memory(late);
  CHECK(status_of_stranger == 3);
  first.get()->send(1, "welcome");
  Heard heard;
  second->poll(heard);
  CHECK(heard.messages[0] == std::vector<std::string>{"welcome"});
}

TEST_CASE("a process that dies while the job starts is named") {
  const Job job(2);
  const std::size_t dying = GENERATE(0, 1);
  const Child child([&] {
    Peers peers = job.peers(dying);
    peers.ask = [](std::size_t, const std::string&) -> std::string { _exit(0); };
    join_shared_memory(peers);
  });
  check_error(status_of_joining(job.peers(1 - dying)), Code::unavailable,
              {fmt::format("process {} has ended", dying)});
}

TEST_CASE("a process that stalls while the job starts is named") {
  const Job job(2);
  const std::size_t stalling = GENERATE(0, 1);
  const Child child([&] {
    Peers peers = job.peers(stalling);
    peers.ask = [](std::size_t, const std::string&) { return std::to_string(pause()); };
    join_shared_memory(peers);
  });
  Peers peers = job.peers(1 - stalling);
  peers.seconds = 0.01;
  check_error(status_of_joining(peers), Code::deadline_exceeded,
              {fmt::format("process {} has not", stalling)});
}

TEST_CASE("an address that is not one is refused") {
  const Job job(2);
  job.peers(1).tell("shared_memory", "nonsense");
  check_error(status_of_joining(job.peers(0)), Code::failed_precondition, {"process 1", "damaged"});
}

}  // namespace
}  // namespace rondo::test
