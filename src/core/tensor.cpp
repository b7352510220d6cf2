#include "rondo/tensor.hpp"

#include <memory>
#include <new>

#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "core/large_pages.hpp"

namespace rondo {
namespace {

// One allocation, with the elements straight after this header.
class alignas(Buffer::alignment) HostBuffer final : public Buffer {
 public:
  static Tensor make(const TensorType& type) {
    const std::size_t bytes = sizeof(HostBuffer) + checked_bytes(type);
    void* memory = ::operator new(bytes, std::align_val_t{alignment}, std::nothrow);
    if (memory == nullptr) fail(Code::resource_exhausted, "no memory for {}", to_string(type));
    ask_for_large_pages(memory, bytes);
    auto* buffer = new (memory) HostBuffer;
    return buffer->adopt(static_cast<std::byte*>(memory) + sizeof(HostBuffer), type);
  }

 private:
  void recycle() noexcept override {
    this->~HostBuffer();
    ::operator delete(this, std::align_val_t{alignment});
  }
};

class BorrowedBuffer final : public Buffer {
 public:
  explicit BorrowedBuffer(std::function<void()> release)
      : Buffer(true), release_(std::move(release)) {}

 private:
  void recycle() noexcept override {
    const std::unique_ptr<BorrowedBuffer> self(this);
    if (release_) release_();
  }

  std::function<void()> release_;
};

}  // namespace

void check_size(const TensorType& type) {
  check_enum(type.dtype, all_dtypes.size(), "DType");
  auto bytes = static_cast<std::int64_t>(size_of(type.dtype));
  for (const std::int64_t extent : type.shape) {
    if (extent > 1 && (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > max_tensor_bytes)) {
      fail(Code::resource_exhausted, "{} is past the limit of {} GiB for one tensor",
           to_string(type), max_tensor_bytes >> 30);
    }
  }
}

std::size_t checked_bytes(const TensorType& type) {
  if (!type.shape.is_known()) refuse("a tensor cannot have the shape {}", to_string(type.shape));
  check_size(type);
  return static_cast<std::size_t>(type.shape.count()) * size_of(type.dtype);
}

void check_borrowed(const void* data, const TensorType& type) {
  if (checked_bytes(type) == 0) return;
  if (data == nullptr) refuse("the memory for {} is a null pointer", to_string(type));
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(type.dtype) != 0) {
    refuse("the memory for {} must be aligned to {} bytes", to_string(type), size_of(type.dtype));
  }
}

Tensor Tensor::borrow(const void* data, DType dtype, const Shape& shape,
                      std::function<void()> release) {
  check_borrowed(data, {dtype, shape});
  // Kernels may pass the elements of an empty tensor to memcpy, which takes no null pointer.
  auto buffer = std::make_unique<BorrowedBuffer>(std::move(release));
  void* const elements = data != nullptr ? const_cast<void*>(data) : buffer.get();
  return buffer.release()->adopt(static_cast<std::byte*>(elements), {dtype, shape});
}

Tensor::Tensor(DType dtype, const Shape& shape) : Tensor(HostBuffer::make({dtype, shape})) {}

Tensor::Tensor(const Tensor& other) noexcept
    : buffer_(other.buffer_), data_(other.data_), count_(other.count_), type_(other.type_) {
  // Relaxed: `other` keeps the buffer alive, and nothing is published here.
  if (buffer_ != nullptr) buffer_->owners_.fetch_add(1, std::memory_order_relaxed);
}

Tensor& Tensor::operator=(const Tensor& other) noexcept {
  if (this == &other) return *this;
  if (other.buffer_ != nullptr) other.buffer_->owners_.fetch_add(1, std::memory_order_relaxed);
  Buffer* const outgoing = std::exchange(buffer_, other.buffer_);
  data_ = other.data_;
  count_ = other.count_;
  type_ = other.type_;
  if (outgoing != nullptr) release(outgoing);
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  Buffer* const buffer = std::exchange(other.buffer_, nullptr);
  std::byte* const data = std::exchange(other.data_, nullptr);
  const std::int64_t count = std::exchange(other.count_, 0);
  reset();
  buffer_ = buffer;
  data_ = data;
  count_ = count;
  type_ = other.type_;
  return *this;
}

void Tensor::release(Buffer* buffer) noexcept {
  // The release half pairs with the acquire here and in is_unique: a reader's last use of the
  // elements comes before they are written or recycled.
  // The only owner has nobody to race with, and is spared the locked instruction.
  if (buffer->owners_.load(std::memory_order_acquire) == 1 ||
      buffer->owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    buffer->packed_copies_.reset();
    buffer->recycle();
  }
}

bool Tensor::is_unique() const noexcept {
  return buffer_ != nullptr && !buffer_->is_borrowed_ &&
         buffer_->owners_.load(std::memory_order_acquire) == 1;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  if (shape.count() != count_) {
    refuse("{} cannot take the shape {}", to_string(type_), to_string(shape));
  }
  return view(0, shape);
}

Tensor Tensor::view(std::int64_t offset, const Shape& shape) const {
  const std::int64_t count = shape.count();
  if (!shape.is_known() || offset < 0 || count > count_ - offset) {
    fail(Code::out_of_range, "{} has no part {} at element {}", to_string(type_), to_string(shape),
         offset);
  }
  Tensor part = *this;
  part.data_ += static_cast<std::size_t>(offset) * size_of(dtype());
  part.count_ = count;
  part.type_.shape = shape;
  return part;
}

std::optional<int> Tensor::card() const noexcept {
  const Residence* const residence = Buffer::residence_of(*this);
  return residence != nullptr ? std::optional(residence->card) : std::nullopt;
}

Tensor Tensor::to_host() const {
  const Residence* const residence = Buffer::residence_of(*this);
  if (residence == nullptr) return *this;
  Tensor copy(dtype(), shape());
  if (count_ > 0) residence->read(copy.data_, data_, bytes());
  return copy;
}

void Tensor::check_readable(DType wanted) const {
  if (wanted != dtype()) refuse("{} cannot be read as {}", to_string(type_), name_of(wanted));
  if (const std::optional<int> holder = card())
    refuse("{} is on card {}; call to_host to read it here", to_string(type_), *holder);
}

}  // namespace rondo
