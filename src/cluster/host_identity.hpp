// Telling which processes are on one host. It is all in this header, so that a module can use it.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <fstream>
#include <string>

namespace rondo {

/// To share memory, processes must reach each other's sockets, know each other's ids, and be one
/// user's. Two containers on one machine are thus two hosts.
inline std::string host_identity() {
  std::string identity;
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> identity)) {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    identity = name.data();
  }
  for (const char* space : {"/proc/self/ns/pid", "/proc/thread-self/ns/net"}) {
    struct stat status = {};
    stat(space, &status);
    identity += ' ' + std::to_string(status.st_ino);
  }
  return identity + ' ' + std::to_string(geteuid());
}

}  // namespace rondo
