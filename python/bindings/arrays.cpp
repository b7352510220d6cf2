#include "arrays.hpp"

#include <fmt/format.h>

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "interpreter.hpp"
#include "rondo/status.hpp"

namespace rondo::python {
namespace {

using Elements = nb::ndarray<nb::ro>;
using DLCode = nb::dlpack::dtype_code;

[[noreturn]] void refuse_array(std::string problem) {
  throw Error(Code::invalid_argument, std::move(problem));
}

DLCode code_of(DType dtype) noexcept {
  if (dtype == DType::bf16) return DLCode::Bfloat;
  if (dtype == DType::boolean) return DLCode::Bool;
  if (is_float(dtype)) return DLCode::Float;
  return dtype < DType::u8 ? DLCode::Int : DLCode::UInt;
}

std::optional<DType> dtype_of_elements(const Elements& elements) noexcept {
  for (const DType dtype : all_dtypes) {
    if (elements.dtype() == dlpack_dtype_of(dtype)) return dtype;
  }
  return std::nullopt;
}

std::string dtype_name_of(nb::handle object) {
  return nb::str(nb::getattr(object, "dtype", nb::str("unknown"))).c_str();
}

bool import_elements(nb::handle object, Access access, Elements& elements) {
  if (object.is_none()) return false;
  if (access == Access::read) return nb::try_cast(object, elements, false);
  nb::ndarray<> writable;
  if (!nb::try_cast(object, writable, false)) return false;
  elements = Elements(writable);
  return true;
}

[[noreturn]] void explain_failed_import(nb::handle object) {
  if (Elements elements; import_elements(object, Access::read, elements))
    refuse_array("the array is read-only, but would be written");
  if (nb::hasattr(object, "__dlpack__")) {
    refuse_array(fmt::format("this {} of dtype {} cannot be shared through DLPack",
                             nb::inst_name(object).c_str(), dtype_name_of(object)));
  }
  refuse_array(fmt::format("it needs a NumPy or DLPack array, but was given a {}",
                           nb::inst_name(object).c_str()));
}

/// Calls `visit(address, bytes)` for each stretch of adjacent elements, in row-major order.
template <class Visit>
void for_each_stretch(const Elements& elements, std::size_t axis, std::byte* first,
                      const Visit& visit) {
  const std::size_t width = elements.itemsize();
  if (axis == elements.ndim()) return visit(first, width);
  if (axis + 1 == elements.ndim() && elements.stride(axis) == 1)
    return visit(first, width * elements.shape(axis));
  const std::int64_t step = elements.stride(axis) * static_cast<std::int64_t>(width);
  for (std::int64_t index = 0; index < elements.shape_ptr()[axis]; ++index)
    for_each_stretch(elements, axis + 1, first + index * step, visit);
}

std::byte* first_of(const Elements& elements) noexcept {
  return static_cast<std::byte*>(const_cast<void*>(elements.data()));
}

}  // namespace

nb::dlpack::dtype dlpack_dtype_of(DType dtype) noexcept {
  return {static_cast<std::uint8_t>(code_of(dtype)), static_cast<std::uint8_t>(8 * size_of(dtype)),
          1};
}

Array::Array(nb::handle object, Access access) : is_written_(access == Access::write) {
  std::optional<DType> dtype;
  if (import_elements(object, access, elements_)) {
    dtype = dtype_of_elements(elements_);
  } else if (dtype_name_of(object) == "bfloat16") {
    // NumPy shares no array whose dtype comes from another package.
    const nb::object bits = object.attr("view")("uint16");
    if (!import_elements(bits, access, elements_)) explain_failed_import(bits);
    dtype = DType::bf16;
  } else {
    explain_failed_import(object);
  }
  if (!dtype) refuse_array(fmt::format("Rondo has no dtype {}", dtype_name_of(object)));
  type_ = {*dtype, Shape(std::span(elements_.shape_ptr(), elements_.ndim()))};

  const int device = elements_.device_type();
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value && !gpu_memory())
    refuse_array(
        fmt::format("the array is on a device of DLPack's type {}, not on a CPU or a CUDA "
                    "card",
                    device));
  const std::span strides(elements_.stride_ptr(), elements_.ndim());
  if (type_.shape.count() == 0 || ConstView(nullptr, *dtype, type_.shape, strides).is_contiguous())
    return;
  if (gpu_memory()) refuse_array("the array is strided and on a card; make it contiguous first");
  copy_ = Tensor(*dtype, type_.shape);
  std::byte* next = copy_.mutable_data();
  for_each_stretch(elements_, 0, first_of(elements_), [&](std::byte* stretch, std::size_t bytes) {
    std::memcpy(std::exchange(next, next + bytes), stretch, bytes);
  });
}

// An array that is exported with no stream named is ready on CUDA's legacy default stream.
std::optional<GpuMemory> Array::gpu_memory() const noexcept {
  const int device = elements_.device_type();
  if (device != nb::device::cuda::value && device != nb::device::cuda_managed::value) return {};
  return GpuMemory{.card = elements_.device_id(), .stream = std::optional<void*>(nullptr)};
}

View Array::view() const noexcept {
  const View view(copy_ ? const_cast<std::byte*>(copy_.data()) : first_of(elements_), type_.dtype,
                  type_.shape);
  const std::optional<GpuMemory> where = gpu_memory();
  return where ? view.on_gpu(*where) : view;
}

Tensor Array::tensor() const {
  if (copy_) return copy_;
  if (type_.shape.count() == 0) return {type_.dtype, type_.shape};
  const auto release = [owner = keep_alive(elements_)] {};
  const std::optional<GpuMemory> where = gpu_memory();
  return where ? Tensor::borrow_gpu(elements_.data(), type_.dtype, type_.shape, *where, release)
               : Tensor::borrow(elements_.data(), type_.dtype, type_.shape, release);
}

void Array::write_back() const noexcept {
  if (!needs_write_back()) return;
  const std::byte* next = copy_.data();
  for_each_stretch(elements_, 0, first_of(elements_), [&](std::byte* stretch, std::size_t bytes) {
    std::memcpy(stretch, std::exchange(next, next + bytes), bytes);
  });
}

}  // namespace rondo::python
