#include "ucx/sockets.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

namespace rondo::ucx {
namespace {

// Gives 0 for what is no socket.
ino_t inode_of(int descriptor) noexcept {
  struct stat facts{};
  return fstat(descriptor, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

struct Socket {
  /// UCX may have closed it, and the host may have its number by now.
  [[nodiscard]] bool is_open() const noexcept { return inode_of(descriptor) == inode; }

  int descriptor;
  ino_t inode;
};

std::vector<Socket> open_sockets() {
  std::vector<Socket> found;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int descriptor = std::stoi(file.path().filename());
    if (const ino_t inode = inode_of(descriptor)) found.push_back({descriptor, inode});
  }
  return found;
}

// `get` is `getsockname` or `getpeername`. It is empty unless that gives an Internet address.
std::string address_of(const Socket& socket, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (get(socket.descriptor, address, &length) != 0 ||
      (storage.ss_family != AF_INET && storage.ss_family != AF_INET6) ||
      getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return {};
  return std::string(host.data()) + ':' + port.data();
}

struct PrivateSockets {
  std::mutex mutex;
  std::vector<Socket> all;
};

// The table is never freed, since a thread may fork during an exit.
PrivateSockets& private_sockets() {
  static auto* const sockets = std::make_unique<PrivateSockets>().release();
  return *sockets;
}

void close_after_fork() {
  PrivateSockets& sockets = private_sockets();
  for (const Socket& socket : sockets.all) {
    if (socket.is_open()) close(socket.descriptor);
  }
  sockets.mutex.unlock();
}

}  // namespace

SocketAddresses listening_addresses() {
  SocketAddresses found;
  for (const Socket& socket : open_sockets()) {
    int listens = 0;
    socklen_t length = sizeof listens;
    getsockopt(socket.descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length);
    if (listens != 0) found.insert(address_of(socket, getsockname));
  }
  found.erase("");
  return found;
}

void close_in_children(const SocketAddresses& listeners) {
  PrivateSockets& sockets = private_sockets();
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork([] { private_sockets().mutex.lock(); }, [] { private_sockets().mutex.unlock(); },
                   close_after_fork);
  });
  const std::lock_guard lock(sockets.mutex);
  std::erase_if(sockets.all, [](const Socket& socket) { return !socket.is_open(); });
  for (const Socket& socket : open_sockets()) {
    if (!listeners.contains(address_of(socket, getsockname)) &&
        !listeners.contains(address_of(socket, getpeername)))
      continue;
    // `posix_spawn` and `vfork` call no handler.
    fcntl(socket.descriptor, F_SETFD, FD_CLOEXEC);
    sockets.all.push_back(socket);
  }
}

}  // namespace rondo::ucx
