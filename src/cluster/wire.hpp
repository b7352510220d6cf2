// Values as the bytes of a message. Both ends are the same build, so numbers go as they lie.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/fail.hpp"
#include "rondo/status.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

class WireWriter {
 public:
  /// The writer appends to `bytes`.
  explicit WireWriter(std::string& bytes) noexcept : bytes_(bytes) {}

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put_text(std::string_view text) {
    put(text.size());
    bytes_ += text;
  }
  void put_status(const Status& status) {
    put(status.code());
    if (status.ok()) return;
    put_text(status.message());
    put(is_loss(status));
    if (is_loss(status)) put_list(status.lost_ranks());
  }
  template <class List>
  void put_list(const List& values) {
    put(values.size());
    for (const auto& value : values) put(value);
  }
  void put_type(const TensorType& type) {
    put(type.dtype);
    put(type.shape.has_rank() ? static_cast<std::int8_t>(type.shape.rank()) : std::int8_t{-1});
    for (const std::int64_t extent : type.shape) put(extent);
  }
  /// Pads, so that elements of any dtype can be read where they lie.
  void align() { bytes_.resize((bytes_.size() + 7) / 8 * 8); }
  void put_bytes(const std::byte* data, std::size_t count) {
    if (count > 0) bytes_.append(reinterpret_cast<const char*>(data), count);
  }
  /// The tensor must be in the host's memory.
  void put_tensor(const Tensor& tensor) {
    put_type(tensor.type());
    put_bytes(tensor.data(), tensor.bytes());
  }

 private:
  std::string& bytes_;
};

/// Reads what was written, in the same order. What it gives may point into the message. One
/// that is too short is a fault of Rondo's own, and in a handler ends the process.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) noexcept : bytes_(bytes) {}

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, take_bytes(sizeof value), sizeof value);
    return value;
  }
  std::string_view take_text() {
    const auto size = take<std::size_t>();
    return {reinterpret_cast<const char*>(take_bytes(size)), size};
  }
  Status take_status() {
    const auto code = take<Code>();
    if (code == Code::ok) return {};
    const Status status(code, std::string(take_text()));
    return take<bool>() ? loss_of(status, take_list<std::size_t>()) : status;
  }
  template <class T>
  std::vector<T> take_list() {
    std::vector<T> values;
    for (auto left = take<std::size_t>(); left > 0; --left) values.push_back(take<T>());
    return values;
  }
  TensorType take_type() {
    TensorType type{take<DType>(), {}};
    const auto rank = take<std::int8_t>();
    if (rank < 0) type.shape = Shape::unranked();
    for (int axis = 0; axis < rank; ++axis) type.shape.push_back(take<std::int64_t>());
    return type;
  }
  void align() noexcept { place_ = (place_ + 7) / 8 * 8; }
  const std::byte* take_bytes(std::size_t count) {
    if (place_ > bytes_.size() || count > bytes_.size() - place_)
      fail(Code::internal, "a message from another process is cut off");
    place_ += count;
    return reinterpret_cast<const std::byte*>(bytes_.data()) + place_ - count;
  }
  Tensor take_tensor() {
    const TensorType type = take_type();
    Tensor tensor(type.dtype, type.shape);
    std::memcpy(tensor.mutable_data(), take_bytes(tensor.bytes()), tensor.bytes());
    return tensor;
  }
  [[nodiscard]] std::string_view rest() const { return bytes_.substr(place_); }

 private:
  std::string_view bytes_;
  std::size_t place_ = 0;
};

}  // namespace rondo
