#include "dtypes.hpp"

#include <fmt/format.h>

#include <string>

#include "rondo/status.hpp"

namespace rondo::python {

DType dtype_from(nb::handle dtype) {
  if (nb::isinstance<DType>(dtype)) return nb::cast<DType>(dtype);
  // NumPy's scalar types are classes, and PyTorch's dtypes print as `torch.float32`.
  const std::string name = nb::str(nb::getattr(dtype, "__name__", dtype)).c_str();
  if (const auto parsed = parse_dtype(name.substr(name.rfind('.') + 1))) return *parsed;
  throw Error(Code::invalid_argument, fmt::format(R"(Rondo has no dtype "{}")", name));
}

void bind_dtypes(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DType dtype : all_dtypes) dtypes.value(std::string(name_of(dtype)).c_str(), dtype);
  module.def("dtype_from", dtype_from);
  dtypes.def("__str__", [](nb::handle dtype) { return nb::getattr(dtype, "name"); });
}

}  // namespace rondo::python
