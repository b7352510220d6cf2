// Another library's array, as memory that Rondo can use.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>

#include "module.hpp"
#include "rondo/tensor.hpp"
#include "rondo/view.hpp"

namespace rondo::python {

nb::dlpack::dtype dlpack_dtype_of(DType dtype) noexcept;

enum class Access : std::uint8_t { read, write };

/// Keeps the elements of a NumPy array, a buffer or a DLPack array alive. Making, copying and
/// dropping one needs the GIL.
class Array {
 public:
  /// Throws `invalid_argument` for what is no array, or does not allow that access.
  Array(nb::handle object, Access access);

  [[nodiscard]] const TensorType& type() const noexcept { return type_; }
  /// The elements in row-major order. For a strided array, that is a copy made by the constructor.
  [[nodiscard]] View view() const noexcept;
  /// A tensor that shares the elements of `view`, and keeps them alive. Any thread may drop it.
  [[nodiscard]] Tensor tensor() const;

  /// Whether what is written to `view` reaches the array only through `write_back`.
  [[nodiscard]] bool needs_write_back() const noexcept { return is_written_ && copy_; }
  /// Writing back needs no GIL.
  void write_back() const noexcept;

 private:
  [[nodiscard]] std::optional<GpuMemory> gpu_memory() const noexcept;

  nb::ndarray<nb::ro> elements_;
  TensorType type_;
  bool is_written_;
  Tensor copy_;
};

}  // namespace rondo::python
