#include "tensors.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "arrays.hpp"

namespace rondo::python {
namespace {

Tensor host_copy_of(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  std::copy_n(tensor.data(), tensor.bytes(), copy.mutable_data());
  return copy;
}

/// Python may write to a result, so it must not be memory that was borrowed from an input.
nb::object result_of(const Tensor& tensor) {
  if (!tensor) return nb::none();
  return nb::cast(tensor.is_unique() ? tensor : host_copy_of(tensor));
}

/// `copy` is as for `numpy.asarray`.
Tensor tensor_from(nb::handle array, nb::handle copy) {
  Tensor tensor = Array(array, Access::read).tensor();
  if (tensor.count() == 0) return tensor;
  if (tensor.is_unique() && copy.ptr() == Py_False)
    throw Error(Code::invalid_argument, "a strided array cannot be taken with copy=False");
  if (!tensor.is_unique()) {
    if (copy.ptr() != Py_True || tensor.card()) return tensor;
    tensor = host_copy_of(tensor);
  }
  // A runtime would copy again what is not borrowed.
  return Tensor::borrow(tensor.data(), tensor.dtype(), tensor.shape(), [tensor] {});
}

/// An object with the buffer and DLPack protocols. For NumPy, bf16 goes as its bits.
nb::ndarray<nb::array_api> export_tensor(nb::pointer_and_handle<Tensor> self, bool is_for_numpy) {
  Tensor& tensor = *self.p;
  const DType dtype = is_for_numpy && tensor.dtype() == DType::bf16 ? DType::u16 : tensor.dtype();
  const std::vector<std::size_t> extents(tensor.shape().begin(), tensor.shape().end());
  return {tensor.mutable_data(),  extents.size(),        extents.data(), self.h, nullptr,
          dlpack_dtype_of(dtype), nb::device::cpu::value};
}

}  // namespace

nb::tuple object_of(const TensorType& type) {
  if (!type.shape.has_rank()) return nb::make_tuple(type.dtype, nb::none());
  nb::list extents;
  for (const std::int64_t extent : type.shape)
    extents.append(extent == unknown_extent ? nb::object(nb::none()) : nb::int_(extent));
  return nb::make_tuple(type.dtype, nb::tuple(extents));
}

nb::list list_of(const Tensors& components) {
  nb::list all;
  for (const Tensor& tensor : components) all.append(result_of(tensor));
  return all;
}

nb::list list_of(const std::vector<Component>& components) {
  nb::list all;
  for (const Component& component : components) all.append(result_of(component.tensor));
  return all;
}

void bind_tensors(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Tensor>(module, "Tensor")
      .def(
          "__init__",
          [](Tensor* self, nb::handle array, nb::handle copy) {
            new (self) Tensor(tensor_from(array, copy));
          },
          "array"_a, "copy"_a.none())
      .def("dtype", &Tensor::dtype)
      .def("export", export_tensor, "is_for_numpy"_a);
}

}  // namespace rondo::python
