#include "cluster/job/host_store.hpp"

#include <unistd.h>

#include <array>
#include <utility>

#include "cluster/job/polling.hpp"
#include "cluster/shared_memory/system_call.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr std::string_view sharing_the_store = "share the store of this host's processes";

}  // namespace

HostStore::HostStore(const std::string& job, bool serves)
    : name_("store of " + job), serves_(serves) {
  if (!serves) return;
  memory_.emplace();
  socket_ = open_local_socket();
  if (!name_.bind(socket_))
    fail(Code::failed_precondition, "another job of the same name is starting on this host");
  check_system_call(listen(socket_.number(), SOMAXCONN), sharing_the_store);
}

std::optional<std::string> HostStore::get(const std::string& key,
                                          std::chrono::duration<double> timeout) {
  const Polling polling(timeout.count());
  do {
    serves_ ? let_callers_in() : fetch_file();
    if (!memory_) continue;
    if (auto value = memory_->get(key, Duration::zero())) return value;
  } while (polling.pause());
  return std::nullopt;
}

void HostStore::let_callers_in() const {
  if (!socket_.is_open()) return;
  while (const std::optional<Descriptor> caller = accept_own_user(socket_))
    send_packet(*caller, "store", std::array{memory_->descriptor()});
}

void HostStore::fetch_file() {
  if (memory_) return;
  if (!socket_.is_open()) {
    Descriptor socket = open_local_socket();
    if (!name_.connect(socket)) return;
    if (credentials_of(socket).uid != geteuid())
      fail(Code::failed_precondition, "another user has taken this job's name on this host");
    socket_ = std::move(socket);
  }
  std::optional<Packet> packet = receive_packet(socket_, 8);
  if (!packet) return;
  if (packet->has_lost_files)
    fail(Code::resource_exhausted, "cannot {}: too many open files", sharing_the_store);
  // A process that has given up sends no file, and another may take its place.
  if (packet->files[0].is_open()) memory_.emplace(std::move(packet->files[0]));
  socket_ = Descriptor();
}

}  // namespace rondo
