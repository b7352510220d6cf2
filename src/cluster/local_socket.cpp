#include "cluster/local_socket.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "cluster/shared_memory/system_call.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"

namespace rondo {
namespace {

constexpr std::string_view using_a_socket = "connect with the other processes of this host";

using FileNumbers = std::array<int, Packet::most_files>;
struct alignas(cmsghdr) RoomForFiles : std::array<char, CMSG_SPACE(sizeof(FileNumbers))> {};

msghdr header_of(iovec& part, RoomForFiles& room, std::size_t files) {
  msghdr header{};
  header.msg_iov = &part;
  header.msg_iovlen = 1;
  header.msg_control = room.data();
  header.msg_controllen = CMSG_SPACE(files * sizeof(int));
  return header;
}

}  // namespace

Descriptor open_local_socket() {
  return Descriptor(check_system_call(
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), using_a_socket));
}

ucred credentials_of(const Descriptor& socket) {
  ucred other{};
  socklen_t length = sizeof other;
  check_system_call(getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &other, &length),
                    using_a_socket);
  return other;
}

std::optional<Descriptor> accept_own_user(const Descriptor& listener) {
  Descriptor caller(accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!caller.is_open() && (errno == EAGAIN || errno == ECONNABORTED)) return std::nullopt;
  check_system_call(caller.number(), using_a_socket);
  if (credentials_of(caller).uid != geteuid()) return std::nullopt;
  return caller;
}

LocalName::LocalName(std::string_view text) {
  const std::string name = fmt::format("rondo/{}/{:016x}", geteuid(), hash_text(text));
  address_.sun_family = AF_UNIX;
  // A path that starts with a zero is abstract.
  std::ranges::copy(name, &address_.sun_path[1]);
  length_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
}

bool LocalName::bind(const Descriptor& socket) const {
  const int result = ::bind(socket.number(), reinterpret_cast<const sockaddr*>(&address_), length_);
  if (result != 0 && errno == EADDRINUSE) return false;
  return check_system_call(result, using_a_socket) == 0;
}

bool LocalName::connect(const Descriptor& socket) const {
  const int result =
      ::connect(socket.number(), reinterpret_cast<const sockaddr*>(&address_), length_);
  if (result != 0 && (errno == ECONNREFUSED || errno == EAGAIN)) return false;
  return check_system_call(result, using_a_socket) == 0;
}

bool send_packet(const Descriptor& socket, std::string bytes, std::span<const int> files) {
  iovec part{bytes.data(), bytes.size()};
  RoomForFiles room{};
  const msghdr header = header_of(part, room, files.size());
  cmsghdr* const control = CMSG_FIRSTHDR(&header);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  control->cmsg_len = CMSG_LEN(files.size_bytes());
  std::memcpy(CMSG_DATA(control), files.data(), files.size_bytes());
  const ssize_t sent = sendmsg(socket.number(), &header, MSG_NOSIGNAL);
  if (sent < 0 && (errno == EPIPE || errno == ECONNRESET)) return false;
  return check_system_call(sent, using_a_socket) >= 0;
}

std::optional<Packet> receive_packet(const Descriptor& socket, std::size_t most_bytes) {
  Packet packet;
  packet.bytes.resize(most_bytes);
  iovec part{packet.bytes.data(), most_bytes};
  RoomForFiles room{};
  msghdr header = header_of(part, room, Packet::most_files);
  const ssize_t length = recvmsg(socket.number(), &header, MSG_CMSG_CLOEXEC);
  if (length < 0 && errno == EAGAIN) return std::nullopt;
  packet.bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
  if (length < 0) return packet;
  FileNumbers numbers{-1, -1};
  if (const cmsghdr* const control = CMSG_FIRSTHDR(&header))
    std::memcpy(numbers.data(), CMSG_DATA(control), control->cmsg_len - CMSG_LEN(0));
  packet.files = {Descriptor(numbers[0]), Descriptor(numbers[1])};
  packet.has_lost_files = (header.msg_flags & MSG_CTRUNC) != 0;
  return packet;
}

}  // namespace rondo
