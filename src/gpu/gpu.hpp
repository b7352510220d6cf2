// One logical GPU: four streams on a card, and the memory that is ordered by the first.
//
// A tensor that is *at home* here may be used by work that is queued on the compute stream from now
// on, and its memory is reused in that stream's order. So a chain of kernels needs no event. Work
// on any other stream first follows the compute stream of each tensor that it uses, and holds those
// tensors until the host has heard of its end, or that stream has been made to wait for it.
#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/memory.hpp"
#include "gpu/completions.hpp"
#include "gpu/replay.hpp"
#include "gpu/stream.hpp"

namespace rondo {

class Gpus;

/// Safe from any thread.
class Gpu final : public Allocator {
 public:
  /// While one lives, no other thread has one for that GPU; inside another it does nothing. With a
  /// replay, the launches on the compute stream go through it, and this thread's allocations ask it
  /// for their blocks.
  ///
  /// A callback may start work on a second GPU. Two threads that did so crosswise would deadlock,
  /// so the outer one lets go of its GPU meanwhile, and then goes on without its replay.
  class Exclusive {
   public:
    explicit Exclusive(Gpu& gpu, std::shared_ptr<Replay> replay = {}) noexcept;
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;
    ~Exclusive();

   private:
    void take() noexcept;
    void let_go() noexcept;

    Gpu& gpu_;
    Exclusive* outer_ = nullptr;
    std::unique_lock<std::mutex> lock_;
  };

  Gpu(Gpus& all, const std::shared_ptr<Card>& card, int card_index, std::size_t memory_limit);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  /// Null for a tensor in the host's memory. Any other must have been made or admitted by a GPU of
  /// the caller's runtime.
  [[nodiscard]] static Gpu* home_of(const Tensor& tensor) noexcept {
    const Residence* const residence = Buffer::residence_of(tensor);
    return residence != nullptr ? residence->gpu : nullptr;
  }

  [[nodiscard]] Gpus& all() const noexcept { return all_; }
  [[nodiscard]] int card() const noexcept { return residence().card; }
  [[nodiscard]] const Residence& residence() const noexcept;
  [[nodiscard]] Stream& compute() const noexcept;
  [[nodiscard]] Stream& copies() noexcept { return copies_; }
  [[nodiscard]] Stream& collectives() noexcept { return collectives_; }
  /// For uploads that must not queue behind a copy that waits for kernels.
  [[nodiscard]] Stream& prefetches() noexcept { return prefetches_; }
  [[nodiscard]] Memory& memory() const noexcept { return *memory_; }

  /// If the card is full, `allocate` and `launch` take back the blocks that its GPUs keep, and try
  /// again. `wish` is as for `Memory::allocate`.
  Tensor allocate(const TensorType& type) override;
  Tensor allocate(const TensorType& type, const std::byte*& wish);
  void launch(const work::Work& work, const std::uint32_t* gate = nullptr);
  /// Queues a copy of a small tensor to pinned memory, and gives that.
  [[nodiscard]] Tensor download(const Tensor& tensor);
  /// A copy of a tensor in the host's memory, made on the compute stream.
  [[nodiscard]] Tensor upload(const Tensor& tensor);
  /// A tensor on the card that a scalar in the host's memory fills, made on the compute stream.
  [[nodiscard]] Tensor upload(const Tensor& scalar, const Shape& shape);
  /// Makes a tensor on this card at home here, with no copy.
  [[nodiscard]] Tensor admit(const Tensor& tensor);
  /// Later work waits for what the host has queued on a stream of its own.
  void follow(Card::StreamHandle producer);

  /// Calls back when what is queued on the compute stream has run.
  void after_compute(Completions::Callback callback) noexcept;
  [[nodiscard]] Future<void> drained();
  /// For work whose end nobody is to hear of: sees to it that its uploads' sources are let go of.
  void leave_running() noexcept;

  /// Call it before `Completions::close`.
  void close() noexcept;

 private:
  class Home;
  class Guest;

  template <class Call>
  auto with_room(const Call& call);
  /// `spare`, unless this thread has a replay.
  [[nodiscard]] const std::byte*& next_wish(const std::byte*& spare);
  [[nodiscard]] Tensor pinned(std::size_t bytes);

  Gpus& all_;
  /// Tensors share `home_` and `memory_`, and may outlive the runtime.
  std::shared_ptr<Home> home_;
  std::shared_ptr<Memory> memory_;
  Stream copies_;
  Stream collectives_;
  Stream prefetches_;
  /// Guards the replay, which only the thread named touches.
  std::mutex exclusive_mutex_;
  std::shared_ptr<Replay> replay_;
  std::atomic<std::thread::id> holder_;
  std::mutex uploads_mutex_;
  /// The sources of uploads, which the next callback lets go of.
  std::vector<Tensor> uploads_;
};

}  // namespace rondo
