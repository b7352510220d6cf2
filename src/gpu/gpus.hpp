// A runtime's GPUs, and what they share: cards, pinned memory, and the news of their streams.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "gpu/gpu.hpp"
#include "rondo/runtime.hpp"

namespace rondo {

/// Tests change these, so that small tensors take the long paths.
struct GpuTuning {
  /// The most that one copy through pinned memory moves.
  std::size_t staging_bytes = std::size_t{8} << 20;
  /// Up to this size, a value from the host goes up on the compute stream, and nothing pauses.
  std::size_t inline_bytes = std::size_t{64} << 10;
  /// Up to this size, a collective among runs' GPUs holds their later kernels back on the card. A
  /// larger one lets those go on, and the host queues its readers when it hears of the end.
  std::size_t in_stream_bytes = std::size_t{4} << 20;
  /// If not, each freed block goes back to the card at once.
  bool keeps_blocks = true;
};

struct GpuSetting {
  /// Without one, the module is loaded if any device is a GPU.
  std::shared_ptr<Driver> driver;
  GpuTuning tuning;
};

/// Safe from any thread.
class Gpus {
 public:
  Gpus(Scheduler& scheduler, const Logger& logger, Duration stall_after)
      : scheduler_(scheduler), completions_(scheduler, logger, stall_after) {}
  ~Gpus();

  /// Call it once, first. Throws `unavailable` for a GPU of this process that cannot be had.
  void open(const Group& devices, FunctionRef<bool(Device)> is_local, const RuntimeOptions& options,
            const GpuSetting& setting);

  [[nodiscard]] bool empty() const noexcept { return gpus_.empty(); }
  /// Null for a CPU.
  [[nodiscard]] Gpu* find(Device device) noexcept;
  /// Some GPU on that card. Throws `invalid_argument` if there is none.
  [[nodiscard]] Gpu& on_card(int card);
  /// The bytes that a GPU can count on: its limit, or an even share of its card if that is less.
  [[nodiscard]] std::size_t memory_for(const Gpu& gpu) const;
  /// The one of these at which the tensor is at home, or null.
  [[nodiscard]] Gpu* owner_of(const Tensor& tensor) noexcept;
  /// Whether the work of each may use the other's memory.
  [[nodiscard]] bool are_peers(const Gpu& one, const Gpu& other) const noexcept;

  /// For `Fiber::on_switch`: gives a fiber a current card of its own, which at first is the
  /// device's. Empty if there is no GPU.
  [[nodiscard]] std::function<void()> current_card_swapper(Device device);

  [[nodiscard]] Scheduler& scheduler() const noexcept { return scheduler_; }
  [[nodiscard]] Completions& completions() noexcept { return completions_; }
  [[nodiscard]] const GpuTuning& tuning() const noexcept { return tuning_; }
  [[nodiscard]] bool allows_tf32() const noexcept { return allows_tf32_; }
  [[nodiscard]] bool allows_relu_epilogue() const noexcept { return allows_relu_epilogue_; }

  /// `bytes` of pinned memory. `wish` is as for `Memory::allocate`.
  [[nodiscard]] Tensor pinned(std::size_t bytes);
  [[nodiscard]] Tensor pinned(std::size_t bytes, const std::byte*& wish);
  /// Gives the card back the blocks that its GPUs keep, and waits for their kernels.
  void trim(int card) noexcept;

  /// Waits for the cards. No run or call is left, and the clock has stopped.
  void close() noexcept;

 private:
  class Pinned;

  void add_card(std::map<int, std::shared_ptr<Card>>& opened, int index,
                std::shared_ptr<Card> card);

  Scheduler& scheduler_;
  GpuTuning tuning_;
  bool allows_tf32_ = false;
  bool allows_relu_epilogue_ = false;
  Completions completions_;
  std::shared_ptr<Memory> pinned_;
  std::map<Device, Gpu> gpus_;
  /// By card: its memory, divided among the devices that are given its number.
  std::map<int, std::size_t> shares_;
  /// Pairs of cards, the lower first.
  std::set<std::pair<int, int>> peers_;
};

}  // namespace rondo
