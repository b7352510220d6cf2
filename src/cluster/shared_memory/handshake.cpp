// A process calls each earlier one in turn, and then answers the later ones. So it has at most one
// greeting in flight, which matters because the system limits the descriptors that a user has
// there.
#include "cluster/shared_memory/handshake.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "cluster/local_socket.hpp"
#include "cluster/shared_memory/system_call.hpp"
#include "cluster/wire.hpp"
#include "core/time.hpp"

namespace rondo {
namespace {

constexpr std::string_view connecting = "connect with the other processes of this host";
constexpr const char* address_name = "shared_memory";

// What a process tells through the store.
struct LocalAddress {
  pid_t id = 0;
  socklen_t length = sizeof(sockaddr_un);
  sockaddr_un socket{};
};

// The secret follows it, and the two descriptors go with it. One without those is a refusal.
struct GreetingHead {
  std::uint64_t process = 0;
  std::uint64_t queue = 0;
};

struct Greeting {
  std::size_t process = 0;
  bool has_secret = false;
  Handover handover;
};

using DescriptorPair = std::array<int, 2>;

// How long it takes says nothing of where they differ.
bool is_same_secret(std::string_view one, std::string_view other) {
  if (one.size() != other.size()) return false;
  int difference = 0;
  for (std::size_t index = 0; index < one.size(); ++index) difference |= one[index] ^ other[index];
  return difference == 0;
}

class Handshake {
 public:
  Handshake(const Peers& peers, DescriptorPair own, std::span<const std::uint64_t> queues,
            ExitWatch& exits)
      : peers_(peers), own_(own), queues_(queues), exits_(exits), met_(peers.reached.size()) {}

  std::vector<Handover> run() && {
    listen_and_tell();
    for (const std::size_t process : peers_.reached) {
      const std::string told = peers_.ask(process, address_name);
      if (told.size() != sizeof(LocalAddress))
        fail(Code::failed_precondition, "the store's address of process {} is damaged", process);
      addresses_.push_back(WireReader(told).take<LocalAddress>());
      exits_.add(process, addresses_.back().id);
    }
    limit_ = std::chrono::steady_clock::now() + to_duration(peers_.seconds);
    for (std::size_t place = 0; place < met_.size(); ++place)
      peers_.reached[place] < peers_.process ? call(place) : answer_until_met(place);
    return std::move(met_);
  }

 private:
  void listen_and_tell() {
    LocalAddress own{.id = getpid()};
    own.socket.sun_family = AF_UNIX;
    auto* const address = reinterpret_cast<sockaddr*>(&own.socket);
    // Given no name, the system picks a free one.
    check_system_call(bind(listener_.number(), address, sizeof(sa_family_t)), connecting);
    check_system_call(getsockname(listener_.number(), address, &own.length), connecting);
    check_system_call(listen(listener_.number(), SOMAXCONN), connecting);
    std::string told;
    WireWriter(told).put(own);
    peers_.tell(address_name, told);
  }

  void call(std::size_t place) {
    const std::size_t process = peers_.reached[place];
    const LocalAddress& address = addresses_[place];
    const Descriptor socket = open_local_socket();
    while (connect(socket.number(), reinterpret_cast<const sockaddr*>(&address.socket),
                   address.length) != 0) {
      if (errno == ECONNREFUSED) fail_as_gone(process);
      // The peer's list of callers is full, and nothing tells when it has room.
      if (errno != EAGAIN) check_system_call(-1, connecting);
      wait_for_any({}, place);
    }
    if (credentials_of(socket).uid != geteuid())
      fail(Code::failed_precondition, "process {} belongs to another user", process);
    greet(socket, place);
    while (wait_for_any({{socket.number(), POLLIN, 0}}, place).empty()) continue;
    std::optional<Greeting> answer = hear(socket);
    if (!answer) fail_as_gone(process);
    if (!answer->has_secret) fail_for_secret(process);
    met_[place] = std::move(answer->handover);
  }

  // Callers are heard as they speak, so that a silent stranger holds nobody up.
  void answer_until_met(std::size_t place) {
    while (!met_[place].memory.is_open()) {
      std::vector<pollfd> sockets{{listener_.number(), POLLIN, 0}};
      for (const Descriptor& caller : callers_) sockets.push_back({caller.number(), POLLIN, 0});
      for (const int ready : wait_for_any(std::move(sockets), place)) {
        if (ready == listener_.number()) {
          accept_caller();
          continue;
        }
        const auto caller = std::ranges::find(callers_, ready, &Descriptor::number);
        answer(*caller);
        callers_.erase(caller);
      }
    }
  }

  void accept_caller() {
    if (std::optional<Descriptor> caller = accept_own_user(listener_))
      callers_.push_back(std::move(*caller));
  }

  void answer(const Descriptor& caller) {
    std::optional<Greeting> greeting = hear(caller);
    if (!greeting) return;
    const auto place = static_cast<std::size_t>(
        std::ranges::find(peers_.reached, greeting->process) - peers_.reached.begin());
    const bool is_awaited = place < met_.size() && !met_[place].memory.is_open();
    if (is_awaited && greeting->has_secret) {
      greet(caller, place);
      met_[place] = std::move(greeting->handover);
      return;
    }
    const GreetingHead refusal{.process = peers_.process};
    send(caller.number(), &refusal, sizeof refusal, MSG_NOSIGNAL);
    // A stranger is only turned away, but the job cannot start without one of its own.
    if (is_awaited && credentials_of(caller).pid == addresses_[place].id)
      fail_for_secret(greeting->process);
  }

  void greet(const Descriptor& socket, std::size_t place) const {
    std::string bytes;
    WireWriter(bytes).put(GreetingHead{peers_.process, queues_[place]});
    bytes += peers_.secret;
    if (!send_packet(socket, std::move(bytes), own_)) fail_as_gone(peers_.reached[place]);
  }

  // Gives nothing if the other end has closed, or has sent no greeting.
  [[nodiscard]] std::optional<Greeting> hear(const Descriptor& socket) const {
    // With a byte to spare, a longer secret does not pass for this one.
    auto packet = receive_packet(socket, sizeof(GreetingHead) + peers_.secret.size() + 1);
    if (!packet || packet->bytes.size() < sizeof(GreetingHead)) return std::nullopt;
    WireReader reader(packet->bytes);
    const auto head = reader.take<GreetingHead>();
    const bool has_secret = is_same_secret(reader.rest(), peers_.secret);
    if (has_secret && packet->has_lost_files)
      fail(Code::resource_exhausted, "cannot {}: too many open files", connecting);
    Handover handover{std::move(packet->files[0]), std::move(packet->files[1]), head.queue};
    return Greeting{head.process, has_secret && handover.doorbell.is_open(), std::move(handover)};
  }

  // Waits for a moment at most, and gives those that can be read. `place` is who is awaited.
  std::vector<int> wait_for_any(std::vector<pollfd> sockets, std::size_t place) {
    // Before the sockets, so that what a peer sent before it ended is found.
    exits_.look();
    constexpr int moment_milliseconds = 20;
    if (poll(sockets.data(), sockets.size(), moment_milliseconds) < 0) {
      if (errno != EINTR) check_system_call(-1, connecting);
      return {};
    }
    if (std::chrono::steady_clock::now() > limit_) {
      fail(Code::deadline_exceeded, "process {} has not shared its memory within {} s",
           peers_.reached[place], peers_.seconds);
    }
    std::vector<int> ready;
    for (const pollfd& each : sockets) {
      if (each.revents != 0) ready.push_back(each.fd);
    }
    if (!ready.empty()) return ready;
    check_unmet_peers_live();
    peers_.check_others();
    return ready;
  }

  void check_unmet_peers_live() const {
    for (std::size_t place = 0; place < met_.size(); ++place) {
      const std::size_t process = peers_.reached[place];
      if (!met_[place].memory.is_open() && std::ranges::count(exits_.ended(), process) > 0)
        fail_as_gone(process);
    }
  }

  [[noreturn]] static void fail_as_gone(std::size_t process) {
    fail(Code::unavailable, "process {} has ended or given up while the job was starting", process);
  }
  [[noreturn]] void fail_for_secret(std::size_t process) const {
    fail(Code::failed_precondition,
         "process {} has another secret than process {}; give all of a job's processes the same",
         process, peers_.process);
  }

  const Peers& peers_;
  DescriptorPair own_;
  std::span<const std::uint64_t> queues_;
  ExitWatch& exits_;
  Instant limit_;
  Descriptor listener_ = open_local_socket();
  std::vector<Descriptor> callers_;
  /// `addresses_` and `met_` are in the order of `peers_.reached`.
  std::vector<LocalAddress> addresses_;
  std::vector<Handover> met_;
};

}  // namespace

std::vector<Handover> shake_hands(const Peers& peers, int memory, int doorbell,
                                  std::span<const std::uint64_t> queues, ExitWatch& exits) {
  return Handshake(peers, {memory, doorbell}, queues, exits).run();
}

}  // namespace rondo
