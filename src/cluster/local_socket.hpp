// Abstract Unix sockets, by which processes of one host hand each other open files. Their names are
// in no folder, go with the last process that holds them, and cannot be reached from another host.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/descriptor.hpp"

namespace rondo {

/// The socket carries packets, and never blocks.
Descriptor open_local_socket();

/// Who is at the other end.
ucred credentials_of(const Descriptor& socket);

/// The next caller, if there is one and it is this user.
std::optional<Descriptor> accept_own_user(const Descriptor& listener);

/// A socket's name that this user's processes can all work out from any text.
class LocalName {
 public:
  explicit LocalName(std::string_view text);

  /// Gives false if another socket has the name.
  [[nodiscard]] bool bind(const Descriptor& socket) const;
  /// Gives false if nobody listens, or has room for a further caller.
  [[nodiscard]] bool connect(const Descriptor& socket) const;

 private:
  sockaddr_un address_{};
  socklen_t length_ = 0;
};

struct Packet {
  static constexpr std::size_t most_files = 2;

  std::string bytes;
  std::array<Descriptor, most_files> files;
  /// Whether files were dropped, since this process has too many open.
  bool has_lost_files = false;
};

/// `files` are one or more. Gives false if the other end has closed.
bool send_packet(const Descriptor& socket, std::string bytes, std::span<const int> files);
/// Nothing if none has come yet, and one without bytes if the other end has closed.
std::optional<Packet> receive_packet(const Descriptor& socket, std::size_t most_bytes);

}  // namespace rondo
