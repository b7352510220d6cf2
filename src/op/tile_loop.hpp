// Running a list of vector loops over broadcast tensors, a tile at a time. A tile's values stay in
// the first-level cache from one loop to the next, so memory is passed over once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "rondo/op.hpp"

namespace rondo {

/// The loop keeps every bit.
UnaryLoop copy_loop(DType dtype);

/// One loop, and the places of its operands and its result: first the arrays, then the registers.
struct Instruction {
  ElementLoop loop;
  std::array<std::uint8_t, 3> operands{};
  std::uint8_t target = 0;
};

/// A tensor that is read or written. One that is written has as many elements as the loop.
struct TileArray {
  TileArray(const Tensor& tensor) noexcept
      : TileArray(const_cast<std::byte*>(tensor.data()), tensor.type()) {}
  TileArray(std::byte* elements, const TensorType& its_type) noexcept
      : data(elements), type(&its_type) {}

  std::byte* data;
  const TensorType* type;
};

/// A tile loop keeps references to all that it is given.
struct TileLoop {
  static constexpr std::size_t most_places = 224;

  /// Computes the elements from `begin` to `end`. With `out`, the last array's go there instead.
  /// Many threads may call it at once.
  void run(std::int64_t begin, std::int64_t end, std::byte* out = nullptr) const;

  std::span<const Instruction> instructions;
  std::span<const TileArray> arrays;
  /// The shape to which all the arrays broadcast.
  const Shape& shape;
  std::size_t registers = 0;
  /// The bytes of the widest element that a register holds.
  std::size_t register_width = 1;
};

}  // namespace rondo
