// The claim is the name of a socket that never listens. The system frees it when the process ends,
// however that happens.

#include "cluster/job/claim.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <string>

#include "cluster/local_socket.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"

namespace rondo {
namespace {

// `claiming_socket` and `claimed_place` are plain numbers, since a forked child changes them and
// can take no lock.
std::atomic<int> claiming_socket = -1;
std::atomic<std::uint64_t> claimed_place = 0;

void replace_claim(int socket, std::uint64_t place) {
  claimed_place = place;
  if (const int former = claiming_socket.exchange(socket); former >= 0) close(former);
}

}  // namespace

bool claim_place(const LaunchedJob& launch) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { replace_claim(-1, 0); });
  const std::string place = fmt::format("process {} of {}", *launch.process, launch.job);
  if (claimed_place == hash_text(place)) return true;
  const Descriptor socket = open_local_socket();
  if (!LocalName(place).bind(socket)) return false;
  replace_claim(fcntl(socket.number(), F_DUPFD_CLOEXEC, 0), hash_text(place));
  return true;
}

}  // namespace rondo
