#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <utility>
#include <vector>

#include "call_site.hpp"
#include "futures.hpp"
#include "placement.hpp"
#include "rondo/operand.hpp"
#include "runtime.hpp"
#include "tensors.hpp"

namespace rondo::python {
namespace {

// A long double holds every integer of 64 bits.
long double number_from(nb::handle number) {
  if (std::int64_t whole = 0; nb::try_cast(number, whole, false)) return whole;
  if (std::uint64_t whole = 0; nb::try_cast(number, whole, false)) return whole;
  return static_cast<double>(nb::float_(number));
}

Value number_beside(nb::handle number, const Value& other, const char* op) {
  const CallSite caller;
  return detail::value_of(number_from(number), other, op, caller.site);
}

void make_variable(Variable* self, const Tensor& start, nb::handle where, std::string name,
                   VariableCopies copies) {
  new (self) Variable({.name = std::move(name),
                       .placement = placement_from(where).value_or(Placement()),
                       .dtype = start.dtype(),
                       .shapes = {start.shape()},
                       .values = {start},
                       .copies = copies});
}

}  // namespace

void bind_values(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Value>(module, "Value")
      .def(
          "__init__",
          [](Value* self, const RuntimeHandle& runtime, const Tensor& tensor, nb::handle where) {
            new (self) Value(runtime.get()->value(tensor, placement_from(where)));
          },
          "runtime"_a, "tensor"_a, "on"_a.none())
      .def_static("beside", number_beside)
      .def("placement", [](const Value& value) { return object_of(value.placement()); })
      .def("type", [](const Value& value, std::size_t rank) { return object_of(value.type(rank)); })
      .def("components", [](const Value& value) {
        return PythonFuture(value.future(), [](const Tensors& all) { return list_of(all); });
      });

  nb::enum_<VariableCopies>(module, "VariableCopies")
      .value("undeclared", VariableCopies::undeclared)
      .value("replicated", VariableCopies::replicated)
      .value("per_rank", VariableCopies::per_rank);
  nb::class_<Variable>(module, "Variable")
      .def("__init__", make_variable, "start"_a, "on"_a, "name"_a, "copies"_a)
      .def("name", [](const Variable& variable) { return variable.options().name; })
      .def("placement",
           [](const Variable& variable) { return object_of(variable.options().placement); })
      .def("type", [](const Variable& variable, std::size_t rank) {
        if (rank >= variable.options().placement.size()) throw nb::index_error();
        return object_of(TensorType{variable.options().dtype, variable.shape(rank)});
      });
}

}  // namespace rondo::python
