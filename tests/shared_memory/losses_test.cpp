#include <unistd.h>

#include <array>
#include <csignal>

#include "cluster/shared_memory/exit_watch.hpp"
#include "job.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

TEST_CASE("a killed process is lost after all that it had sent, while it is still a zombie") {
  constexpr std::size_t messages = 5000;
  const Job job(2);
  const Child child([&] {
    const std::unique_ptr<Network> network = job.join(1);
    for (std::size_t index = 0; index < messages; ++index) network->send(0, patterned(index, 100));
    std::string data = "last words";
    network->send_data(0, 3, std::as_bytes(std::span(data)), &data);
    raise(SIGKILL);
  });
  const std::unique_ptr<Network> network = job.join(0);
  std::string received(10, ' ');
  network->receive_data(1, 3, std::as_writable_bytes(std::span(received)), &received);
  REQUIRE(child.exit_status() == SIGKILL);
  Heard heard;
  poll_until(*network, heard, [&] { return !heard.losses.empty(); });
  CHECK(heard.losses[0].process == 1);
  CHECK(heard.losses[0].how == "has exited or been killed");
  CHECK(heard.losses[0].messages == messages);
  CHECK(heard.losses[0].carried == 1);
  CHECK(received == "last words");
  // It is told once, and keeps nobody awake.
  CHECK_FALSE(network->poll(heard));
  CHECK(network->arm());
  CHECK_FALSE(is_any_readable(network->descriptors(), 0));
}

TEST_CASE("a death wakes a sleeper though the dead has a child, and the survivors go on") {
  const Job job(3);
  std::array<int, 2> pipe_ends{};
  REQUIRE(pipe(pipe_ends.data()) == 0);
  const Descriptor read_end(pipe_ends[0]);
  const Descriptor write_end(pipe_ends[1]);
  const Child victim([&] {
    const std::unique_ptr<Network> network = job.join(1);
    // It has all that its parent has open, and stays until the test closes the pipe.
    const Child worker([&] {
      close(write_end.number());
      char byte = 0;
      if (read(read_end.number(), &byte, 1) < 0) _exit(1);
    });
    network->send(0, "forked");
    pause();
  });
  const Child survivor([&] {
    const std::unique_ptr<Network> network = job.join(2);
    Heard heard;
    poll_until(*network, heard, [&] { return !heard.messages[0].empty(); });
    network->send(0, heard.messages[0][0] + " yes");
  });
  const std::unique_ptr<Network> network = job.join(0);
  Heard heard;
  poll_until(*network, heard, [&] { return !heard.messages[1].empty(); });
  REQUIRE(network->arm());
  victim.kill();
  CHECK(is_any_readable(network->descriptors(), 60'000));
  poll_until(*network, heard, [&] { return !heard.losses.empty(); });
  CHECK(heard.losses[0].process == 1);

  network->send(1, "into the void");
  network->send(2, "still there?");
  poll_until(*network, heard, [&] { return heard.losses.size() == 2; });
  CHECK(heard.messages[2] == std::vector<std::string>{"still there? yes"});
  CHECK(heard.losses[1].how == "has ended its runtime");
}

TEST_CASE("a forked child cannot use its parent's network, and does it no harm") {
  auto networks = Job(2).join_all();
  networks[1]->send(0, "for the parent");
  const Child child([&] {
    Heard heard;
    const Status sending = status_of([&] { networks[0]->send(1, "from the child"); });
    const Status polling = status_of([&] { networks[0]->poll(heard); });
    networks.clear();
    _exit(sending.code() == Code::failed_precondition && !polling.ok() ? 3 : 0);
  });
  CHECK(child.exit_status() == 3);
  networks[0]->send(1, "from the parent");
  Heard heard;
  for (const auto& network : networks) network->poll(heard);
  CHECK(heard.messages[0] == std::vector<std::string>{"from the parent"});
  CHECK(heard.messages[1] == std::vector<std::string>{"for the parent"});
  CHECK(heard.losses.empty());
}

TEST_CASE("exits are seen with pidfds and without") {
  ExitWatch watch(GENERATE(true, false));
  const Child living([] { pause(); });
  const Child killed([] { pause(); });
  const Child early([] {});
  REQUIRE(early.exit_status() == 0);
  watch.add(10, living.id());
  watch.add(20, killed.id());
  watch.add(30, early.id());
  killed.kill();
  while (watch.ended().size() < 2) {
    REQUIRE(is_any_readable({watch.descriptor()}, 60'000));
    watch.look();
  }
  CHECK(std::vector(watch.ended().begin(), watch.ended().end()) ==
        std::vector<std::size_t>{30, 20});
}

}  // namespace
}  // namespace rondo::test
