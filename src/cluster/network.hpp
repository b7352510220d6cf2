// The seam between Rondo's logic and a transport: shared memory, UCX or MPI. The tests put a
// simulated network in their place. A change here raises the modules' `interface_version`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/status.hpp"

namespace rondo {

/// A network only moves bytes. No call waits for a peer, and a failure is thrown as an Error. Every
/// call but `poll` is safe from any thread.
class Network {
 public:
  class Listener {
   public:
    virtual void on_message(std::size_t from, std::string_view message) noexcept = 0;
    /// A send or a receive of data has ended.
    virtual void on_carried(void* owner) noexcept = 0;
    /// `process` has died, or cannot be reached, as in "has exited". All that it had sent and
    /// that will ever arrive has been told of.
    virtual void on_lost(std::size_t process, std::string_view how) noexcept = 0;

   protected:
    ~Listener() = default;
  };

  virtual ~Network() = default;

  [[nodiscard]] virtual std::size_t process() const noexcept = 0;
  [[nodiscard]] virtual std::size_t processes() const noexcept = 0;
  /// By process, the first process of its host. Empty if the network does not know.
  [[nodiscard]] virtual std::vector<std::uint32_t> hosts() const { return {}; }
  /// Tags are below this.
  [[nodiscard]] virtual std::uint32_t tag_count() const noexcept = 0;
  /// The most data for one send or receive. It is the same in every process.
  [[nodiscard]] virtual std::size_t chunk_bytes() const noexcept = 0;

  /// Messages are copied, may have any length, and reach a process in the order sent.
  virtual void send(std::size_t to, std::string_view message) = 0;

  /// Data is not copied. The n-th send of a process to another with a tag meets that one's n-th
  /// receive from it with the tag, which has the same length.
  virtual void send_data(std::size_t to, std::uint32_t tag, std::span<const std::byte> data,
                         void* owner) = 0;
  virtual void receive_data(std::size_t from, std::uint32_t tag, std::span<std::byte> data,
                            void* owner) = 0;

  /// Whether data to and from that process goes through memory that both have mapped. If so,
  /// `send_data` has read its data when it returns, and only this network's own calls write what
  /// `receive_data` was given. So neither needs memory that `abandon` could keep.
  [[nodiscard]] virtual bool shares_memory(std::size_t /*process*/) const noexcept { return false; }
  /// A receive that copies nothing, from a process that shares memory. Before its owner is told,
  /// `place` is set to the sender's copy, which may be read until it is given to `return_data`.
  virtual void borrow_data(std::size_t /*from*/, std::uint32_t /*tag*/, const std::byte*& /*place*/,
                           void* /*owner*/) {}
  virtual void return_data(std::size_t /*from*/, const std::byte* /*place*/) noexcept {}

  /// A process's *window*: `window_bytes` that start a page, are zero at first, and which this
  /// process may read and write too for as long as the network lives. It is null unless all the
  /// processes of this host have each other's. The network itself never touches it.
  [[nodiscard]] virtual std::byte* window_of(std::size_t /*process*/) { return nullptr; }
  static constexpr std::size_t window_bytes = std::size_t{2} << 20;

  /// Tells what has happened, and gives whether anything had. One thread at a time may call it.
  virtual bool poll(Listener& listener) = 0;
  /// If it gives true, `news` is called whenever there is something to poll for.
  virtual bool report_news(const std::function<void()>& /*news*/) { return false; }

  /// What a process that stops polling sleeps on. They stay the same while the network lives.
  [[nodiscard]] virtual std::vector<int> descriptors() const { return {}; }
  /// If it gives true, one of `descriptors` becomes readable as soon as there is something to poll
  /// for, until `disarm`. False means that polling must go on. The thread that may poll calls it.
  virtual bool arm() { return false; }
  /// Polling goes on, so peers need not wake this process.
  virtual void disarm() noexcept {}

  /// Whether the system has said that the process has ended. The thread that may poll calls it.
  [[nodiscard]] virtual bool has_exited(std::size_t /*process*/) const noexcept { return false; }

  /// A peer is lost, so it waits for nobody again, though polls still tell of messages and losses.
  /// Sends and receives of data cannot be taken back:
  /// it keeps `memory`, which owns theirs, for as long as it or a peer may touch that.
  virtual void abandon(std::vector<std::shared_ptr<void>> memory) noexcept = 0;
};

/// What the module exports, as `rondo_mpi_module`.
struct MpiModule {
  /// The module has no Error of its own, and so is given the function that throws one.
  using Fail = void (*)(Code code, const char* message);

  struct Request {
    /// A Fortran handle. Without one, it is the world's, which the launcher has made.
    const int* communicator = nullptr;
    /// How long the other processes may take to come.
    double seconds = 0;
    /// What the launcher says that the world has at least, and whether it serves PMIx.
    std::size_t least_processes = 1;
    bool has_pmix = false;
    Fail fail = nullptr;
  };

  /// `interface_version` and `rondo_version` stay the first two members for ever.
  std::uint32_t interface_version = 6;
  const char* rondo_version = nullptr;
  /// Duplicates the communicator, all of whose processes must call this. Gives null if this MPI
  /// cannot join the launcher.
  std::unique_ptr<Network> (*join)(const Request& request) = nullptr;
};

}  // namespace rondo
