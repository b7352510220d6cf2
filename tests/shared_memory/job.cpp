#include "job.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <thread>

#include "core/fail.hpp"

namespace rondo::test {

struct Job::Entry {
  std::atomic<std::size_t> length;
  std::array<char, 256> bytes;
};

Job::Job(std::size_t processes) : processes_(processes) {
  const std::size_t bytes = processes * sizeof(Entry);
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  entries_.reset(static_cast<Entry*>(memory), [bytes](Entry* first) { munmap(first, bytes); });
}

Peers Job::peers(std::size_t process) const {
  Peers peers{.process = process, .processes = processes_, .secret = "sesame", .seconds = 60};
  for (std::size_t other = 0; other < processes_; ++other) {
    if (other != process) peers.reached.push_back(other);
  }
  peers.tell = [own = entries_.get() + process](const std::string&, const std::string& value) {
    std::ranges::copy(value, own->bytes.begin());
    own->length = value.size();
  };
  peers.ask = [entries = entries_.get()](std::size_t other, const std::string&) {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (entries[other].length == 0 && std::chrono::steady_clock::now() < limit)
      std::this_thread::yield();
    return std::string(entries[other].bytes.data(), entries[other].length);
  };
  return peers;
}

std::unique_ptr<Network> Job::join(std::size_t process) const {
  return join_shared_memory(peers(process));
}

std::vector<std::unique_ptr<Network>> Job::join_all() const {
  std::vector<std::future<std::unique_ptr<Network>>> joining;
  while (joining.size() < processes_)
    joining.push_back(std::async(std::launch::async, &Job::join, this, joining.size()));
  std::vector<std::unique_ptr<Network>> networks;
  networks.reserve(processes_);
  for (auto& each : joining) networks.push_back(each.get());
  return networks;
}

Child::Child(FunctionRef<void()> body) : id_(fork()) {
  if (id_ < 0) fail(Code::resource_exhausted, "cannot fork");
  if (id_ != 0) return;
  try {
    body();
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

Child::~Child() {
  ::kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Child::kill() const {
  ::kill(id_, SIGKILL);
  static_cast<void>(exit_status());
}

int Child::exit_status() const {
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOWAIT);
  return info.si_status;
}

bool is_any_readable(const std::vector<int>& descriptors, int milliseconds) {
  std::vector<pollfd> watched;
  watched.reserve(descriptors.size());
  for (const int descriptor : descriptors) watched.push_back({descriptor, POLLIN, 0});
  return poll(watched.data(), watched.size(), milliseconds) > 0;
}

void poll_until(Network& network, Heard& heard, FunctionRef<bool()> is_done) {
  while (!is_done()) {
    if (network.poll(heard) || !network.arm()) continue;
    if (!is_any_readable(network.descriptors(), 60'000))
      fail(Code::deadline_exceeded, "process {} was not woken", network.process());
    network.disarm();
  }
}

std::string patterned(std::size_t seed, std::size_t length) {
  std::string bytes(length, '\0');
  for (std::size_t index = 0; index < length; ++index)
    bytes[index] = static_cast<char>(seed * 31 + index + index / 251 + 1);
  return bytes;
}

}  // namespace rondo::test
