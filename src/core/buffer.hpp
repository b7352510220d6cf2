// The counted storage behind tensors, and the interface by which a device supplies it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "rondo/tensor.hpp"

namespace rondo {

class Gpu;
struct PackedCopies;

/// Where the elements are, if not in the host's memory.
class Residence {
 public:
  Residence(int its_card, Gpu* its_gpu, std::optional<void*> its_producer = {}) noexcept
      : card(its_card), gpu(its_gpu), producer(its_producer) {}

  /// Copies elements that are complete to the host, and waits for that.
  virtual void read(std::byte* to, const std::byte* from, std::size_t bytes) const = 0;

  const int card;
  /// The device on whose compute stream they are valid. Only that device's runtime may follow it.
  Gpu* const gpu;
  /// For borrowed memory, which has no device: the host's stream that writes it.
  const std::optional<void*> producer;

 protected:
  ~Residence() = default;
};

/// Who keeps a buffer beyond the run that made it; see holder.hpp.
enum class Holder : std::uint8_t { none, host, state };

/// Only Tensor touches the count.
class Buffer {
 public:
  /// What allocators align elements to: a cache line, and the widest vector.
  static constexpr std::size_t alignment = 64;

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  /// Makes the first tensor over `data`. When the last is gone, `recycle` is called.
  [[nodiscard]] Tensor adopt(std::byte* data, const TensorType& type) noexcept {
    // Relaxed: no other thread can know of this buffer yet.
    owners_.store(1, std::memory_order_relaxed);
    holder_.store(is_borrowed_ ? Holder::host : Holder::none, std::memory_order_relaxed);
    Tensor tensor;
    tensor.buffer_ = this;
    tensor.data_ = data;
    tensor.count_ = type.shape.count();
    tensor.type_ = type;
    return tensor;
  }

  /// A tensor over the bytes of `block` from `offset` on, which shares its ownership.
  [[nodiscard]] static Tensor part_of(const Tensor& block, std::size_t offset,
                                      const TensorType& type) noexcept {
    Tensor part = block;
    part.data_ += offset;
    part.count_ = type.shape.count();
    part.type_ = type;
    return part;
  }

  [[nodiscard]] static bool is_shared_by(const Tensor& one, const Tensor& other) noexcept {
    return one && one.buffer_ == other.buffer_;
  }

  /// See packed_copies.hpp, whose lock guards it while the buffer is shared.
  [[nodiscard]] static std::shared_ptr<PackedCopies>& packed_copies(const Tensor& tensor) noexcept {
    return tensor.buffer_->packed_copies_;
  }

  /// Null in the host's memory.
  [[nodiscard]] static const Residence* residence_of(const Tensor& tensor) noexcept {
    return tensor ? tensor.buffer_->residence_ : nullptr;
  }

  /// Whether the elements are on loan.
  [[nodiscard]] static bool is_borrowed(const Tensor& tensor) noexcept {
    return tensor && tensor.buffer_->is_borrowed_;
  }

  // Relaxed, in these three: the mark orders nothing else.
  [[nodiscard]] static Holder holder_of(const Tensor& tensor) noexcept {
    return tensor ? tensor.buffer_->holder_.load(std::memory_order_relaxed) : Holder::none;
  }
  /// False if the other side holds it.
  [[nodiscard]] static bool claim(const Tensor& tensor, Holder holder) noexcept {
    Holder present = holder_of(tensor);
    if (!tensor || present == holder) return true;
    std::atomic<Holder>& mark = tensor.buffer_->holder_;
    if (!tensor.is_unique()) {
      return present == Holder::none &&
             (mark.compare_exchange_strong(present, holder, std::memory_order_relaxed) ||
              present == holder);
    }
    mark.store(holder, std::memory_order_relaxed);
    return true;
  }
  /// For a tensor that `is_unique`, and so has no other holder left.
  static void disclaim(const Tensor& tensor) noexcept {
    tensor.buffer_->holder_.store(Holder::none, std::memory_order_relaxed);
  }

 protected:
  explicit Buffer(bool is_borrowed = false) noexcept : is_borrowed_(is_borrowed) {}
  ~Buffer() = default;

  /// The residence must last as long as the buffer.
  const Residence* residence_ = nullptr;

 private:
  friend class Tensor;
  virtual void recycle() noexcept = 0;

  std::atomic<std::size_t> owners_ = 0;
  std::atomic<Holder> holder_ = Holder::none;
  bool is_borrowed_;
  std::shared_ptr<PackedCopies> packed_copies_;
};

class Allocator {
 public:
  /// Throws `resource_exhausted`. Safe from any thread.
  [[nodiscard]] virtual Tensor allocate(const TensorType& type) = 0;

 protected:
  ~Allocator() = default;
};

/// Throws `resource_exhausted` if the extents that are known pass `max_tensor_bytes`. An extent of
/// zero counts as one here, so that no product of extents can overflow.
void check_size(const TensorType& type);

/// The bytes of a tensor of that type. Throws if it has too many, or a shape that is not known.
std::size_t checked_bytes(const TensorType& type);

/// Throws unless the host's memory at `data` can hold elements of that type.
void check_borrowed(const void* data, const TensorType& type);

}  // namespace rondo
