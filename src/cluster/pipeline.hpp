// Moving tensors through small staging buffers, several chunks at a time. A network may touch what
// it was given for as long as a stalled peer takes to wake, so it is never given a tensor's memory.
// The exception is for a peer that shares memory, where the network's own chunks are the buffers.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cluster/network.hpp"
#include "core/recycler.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

/// Data to send or to receive. It is not empty.
struct Transfer {
  std::uint32_t peer = 0;
  bool is_sent = false;
  std::span<std::byte> data;
  /// For a receive that only the flow's next run reads, at the address that it finds here. That is
  /// the address of `data` at first, and is changed to the sender's chunk if it can be borrowed.
  const std::byte** place = nullptr;
};

struct StagingBuffer {
  std::unique_ptr<std::byte[]> bytes;
};
/// The buffer that was used last, and so is still in the cache, is the next to be taken.
using SpareStagingBuffers = Recycler<StagingBuffer, NoLock>;

struct Flow;

/// Carries one set of transfers at a time. One thread at a time may use it and its spare buffers.
class Pipeline {
 public:
  /// A place for one chunk in flight. The network knows it as that chunk's owner.
  struct Slot {
    Flow* flow = nullptr;
    std::size_t stream = 0;
    /// Where the chunk goes once it is in the buffer. Empty if there is nothing to copy.
    std::span<std::byte> destination;
    std::unique_ptr<StagingBuffer> buffer;
  };

  /// `tags` are by process. Transfers that lie in `scratch`, a tensor that only this flow uses and
  /// that may be empty, need no staging.
  void begin(Flow& flow, Network& network, SpareStagingBuffers& spares,
             std::span<const Transfer> transfers, std::span<const std::uint32_t> tags,
             const Tensor& scratch);
  /// The slot's chunk has been carried. Gives whether all the transfers have.
  [[nodiscard]] bool advance(Slot& slot);
  /// Gives back the chunks that the transfers have borrowed, unless it has been abandoned.
  void return_borrowed() noexcept;
  /// Touches the transfers no more, and gives up all the memory that the network may still touch.
  [[nodiscard]] std::shared_ptr<void> abandon();

 private:
  /// The transfers in one direction between two processes, whose chunks meet in the order posted.
  struct Stream {
    std::size_t next = 0;
    std::size_t end = 0;
    std::uint32_t tag = 0;
  };

  void post_next(Slot& slot);
  [[nodiscard]] bool is_scratch(const std::byte* data) const noexcept;

  Network* network_ = nullptr;
  SpareStagingBuffers* spares_ = nullptr;
  const Tensor* scratch_ = nullptr;
  /// What is still to be posted of each.
  std::vector<Transfer> transfers_;
  std::vector<Stream> streams_;
  std::vector<Slot> slots_;
  std::size_t busy_slots_ = 0;
  std::vector<Transfer> borrowed_;
};

}  // namespace rondo
