// transport CHECK PROCESS FOLDER SECRET
// One of two processes that use the UCX network bare. It prints "ok" if the check holds.

#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "actor/host_threads.hpp"
#include "cluster/peers.hpp"
#include "rondo/store.hpp"

namespace {

using namespace rondo;
using namespace std::chrono_literals;

void expect(bool holds, const char* what) {
  if (!holds) throw Error(Code::internal, what);
}

struct Inbox final : Network::Listener {
  void on_message(std::size_t /*from*/, std::string_view message) noexcept override {
    if (!is_peer_lost) messages.emplace_back(message);
  }
  void on_carried(void* /*owner*/) noexcept override { ++carried; }
  void on_lost(std::size_t /*process*/, std::string_view /*how*/) noexcept override {
    is_peer_lost = true;
  }

  // It sleeps whenever it may, so a missed wake-up is a hang.
  template <class Condition>
  void await(Network& network, const Condition& is_met) {
    while (!is_met()) {
      if (network.poll(*this) || !network.arm()) continue;
      pollfd news{.fd = network.descriptors()[0], .events = POLLIN};
      poll(&news, 1, -1);
      network.disarm();
    }
  }

  std::vector<std::string> messages;
  std::size_t carried = 0;
  bool is_peer_lost = false;
};

std::vector<std::string> random_texts(std::size_t seed, std::size_t most_bytes) {
  std::mt19937 random(seed);
  std::vector<std::string> texts(200);
  for (std::string& text : texts) {
    text.resize(random() % (most_bytes + 1) >> random() % 20);
    for (char& each : text) each = static_cast<char>(random());
  }
  return texts;
}

void check_traffic(Network& network) {
  const std::size_t own = network.process();
  const std::size_t peer = 1 - own;
  const auto messages = random_texts(own, 1 << 20);
  const auto chunks = random_texts(2 + own, network.chunk_bytes());
  const auto expected = random_texts(2 + peer, network.chunk_bytes());
  std::vector<std::string> received(expected.size());
  Inbox inbox;
  for (std::uint32_t index = 0; index < chunks.size(); ++index) {
    network.send(peer, messages[index]);
    network.send_data(peer, index % 3, std::as_bytes(std::span(chunks[index])), &inbox);
  }
  // Neither posts a receive before it has the other's word that no send has ended.
  inbox.await(network, [&] { return inbox.messages.size() >= messages.size(); });
  expect(inbox.carried == 0, "a send waits for its receive");
  network.send(peer, "go");
  inbox.await(network, [&] { return inbox.messages.size() > messages.size(); });
  inbox.messages.pop_back();
  // Receives meet sends by tag, and not in the order of all the sends.
  for (const std::uint32_t tag : {2, 0, 1}) {
    for (std::size_t index = tag; index < chunks.size(); index += 3) {
      received[index].resize(expected[index].size());
      network.receive_data(peer, tag, std::as_writable_bytes(std::span(received[index])), &inbox);
    }
  }
  inbox.await(network, [&] { return inbox.is_peer_lost || inbox.carried == 2 * chunks.size(); });
  expect(inbox.messages == random_texts(peer, 1 << 20), "the messages, in order");
  expect(received == expected, "the data");
}

void check_manners() {
  for (const int number : {SIGHUP, SIGILL, SIGSEGV, SIGBUS, SIGFPE}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    expect(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN, "the signals' handlers");
  }
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  expect(stack.ss_flags == SS_DISABLE, "the stack for signals");
  expect(host_threads().size() == 1, "the names of UCX's threads");
}

// Process 0 gives up while its sends wait for receives, and process 1 sees it go.
void check_leaving(Network& network) {
  Inbox inbox;
  if (network.process() == 1) return inbox.await(network, [&] { return inbox.is_peer_lost; });
  const auto memory = std::make_shared<std::vector<std::byte>>(2 * network.chunk_bytes());
  const std::span<std::byte> bytes(*memory);
  for (const std::size_t length : {std::size_t{8}, network.chunk_bytes()})
    network.send_data(1, 0, bytes.first(length), &inbox);
  network.receive_data(1, 0, bytes.last(network.chunk_bytes()), &inbox);
  network.abandon({memory});
}

// Process 1 dies, but its child lives until process 0 has noticed.
void check_orphan(Network& network, Store& store) {
  if (network.process() == 1) {
    if (fork() == 0) _exit(store.get("noticed", 100s) ? 0 : 1);
    network.send(0, "last words");
    raise(SIGKILL);
  }
  Inbox inbox;
  inbox.await(network, [&] { return inbox.is_peer_lost; });
  store.set("noticed", "");
  expect(inbox.messages == std::vector<std::string>{"last words"}, "what it sent before it died");
}

}  // namespace

int main(int count, char** words) try {
  expect(count == 5, "four arguments");
  const std::string check = words[1];
  const std::size_t own = std::stoul(words[2]);
  const std::shared_ptr<Store> store = folder_store(words[3]);
  const auto network =
      join_ucx({.process = own,
                .processes = 2,
                .reached = {1 - own},
                .secret = words[4],
                .seconds = 60,
                .tell = [&](const std::string& name,
                            const std::string& value) { store->set(name + words[2], value); },
                .ask =
                    [&](std::size_t peer, const std::string& name) {
                      return store->get(name + std::to_string(peer), 60s).value();
                    }});
  check_manners();
  if (check == "traffic") check_traffic(*network);
  if (check == "leaving") check_leaving(*network);
  if (check == "orphan") check_orphan(*network, *store);
  std::puts("ok");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
