// The keys and values are appended to a file in memory, which has no name. The process that has
// made it hands it to each caller of a local socket.

#include "cluster/job/host_store.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <map>
#include <optional>
#include <utility>

#include "cluster/job/polling.hpp"
#include "cluster/local_socket.hpp"
#include "cluster/shared_memory/system_call.hpp"
#include "cluster/wire.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr std::string_view using_the_store = "use the store of this host's processes";

class HostStore final : public Store {
 public:
  HostStore(const std::string& job, bool serves) : name_("store of " + job), serves_(serves) {
    if (!serves) return;
    file_ =
        Descriptor(check_system_call(memfd_create("rondo-store", MFD_CLOEXEC), using_the_store));
    check_system_call(fcntl(file_.number(), F_SETFL, O_APPEND), using_the_store);
    socket_ = open_local_socket();
    if (!name_.bind(socket_))
      fail(Code::failed_precondition, "another job of the same name is starting on this host");
    check_system_call(listen(socket_.number(), SOMAXCONN), using_the_store);
  }

  // One call of `write` appends a record with no other's bytes between.
  void set(const std::string& key, const std::string& value) override {
    std::string entry;
    WireWriter(entry).put_text(key);
    entry += value;
    std::string record;
    WireWriter(record).put_text(entry);
    const ssize_t written = write(file_.number(), record.data(), record.size());
    if (std::cmp_less(check_system_call(written, using_the_store), record.size()))
      fail(Code::resource_exhausted, "cannot {}: it is full", using_the_store);
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override {
    const Polling polling(timeout.count());
    do {
      serves_ ? let_callers_in() : fetch_file();
      if (file_.is_open()) read_new_records();
      if (const auto found = values_.find(key); found != values_.end()) return found->second;
    } while (polling.pause());
    return std::nullopt;
  }

 private:
  void let_callers_in() const {
    while (const std::optional<Descriptor> caller = accept_own_user(socket_))
      send_packet(*caller, "store", std::array{file_.number()});
  }

  void fetch_file() {
    if (file_.is_open()) return;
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
      fail(Code::resource_exhausted, "cannot {}: too many open files", using_the_store);
    // A process that has given up sends no file, and another may take its place.
    file_ = std::move(packet->files[0]);
    socket_ = Descriptor();
  }

  // The last record may still be being written.
  void read_new_records() {
    std::array<char, 4096> block{};
    while (const ssize_t count = check_system_call(
               pread(file_.number(), block.data(), block.size(), read_), using_the_store)) {
      unparsed_.append(block.data(), static_cast<std::size_t>(count));
      read_ += count;
    }
    WireReader records(unparsed_);
    while (records.rest().size() >= sizeof(std::size_t) &&
           records.rest().size() - sizeof(std::size_t) >= WireReader(records).take<std::size_t>()) {
      WireReader entry(records.take_text());
      const std::string_view key = entry.take_text();
      values_.emplace(key, entry.rest());
    }
    unparsed_.erase(0, unparsed_.size() - records.rest().size());
  }

  LocalName name_;
  bool serves_;
  /// It listens if this process serves, and otherwise awaits the file.
  Descriptor socket_;
  Descriptor file_;
  off_t read_ = 0;
  std::string unparsed_;
  std::map<std::string, std::string> values_;
};

}  // namespace

std::shared_ptr<Store> host_store(const std::string& job, bool serves) {
  return std::make_shared<HostStore>(job, serves);
}

}  // namespace rondo
