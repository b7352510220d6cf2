#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "call_site.hpp"
#include "dtypes.hpp"
#include "interpreter.hpp"
#include "placement.hpp"
#include "rondo/value.hpp"
#include "runtime.hpp"

namespace rondo::python {
namespace {

const OpRegistry& builtin_ops() {
  static const OpRegistry& all = *new OpRegistry(OpRegistry::builtin());
  return all;
}

template <class T>
Attribute attribute_as(nb::handle given) {
  return Attribute(std::in_place_type<T>, nb::cast<T>(given));
}

Attribute attribute_from(nb::handle given, AttributeKind kind) {
  // clang-format off
  switch (kind) {
    case AttributeKind::flag: return attribute_as<bool>(given);
    case AttributeKind::integer: return attribute_as<std::int64_t>(given);
    case AttributeKind::number: return attribute_as<double>(given);
    case AttributeKind::text: return attribute_as<std::string>(given);
    case AttributeKind::dtype: return dtype_from(given);
    case AttributeKind::integers: return attribute_as<Integers>(given);
    case AttributeKind::tensor: return attribute_as<Tensor>(given);
    case AttributeKind::tensors: return attribute_as<Tensors>(given);
    case AttributeKind::device: return attribute_as<Device>(given);
    case AttributeKind::group: return attribute_as<Group>(given);
    case AttributeKind::variable: return attribute_as<Variable>(given);
    case AttributeKind::graph: break;
  }
  // clang-format on
  return attribute_as<Graph>(given);
}

Attributes attributes_from(const nb::dict& given, const OpDefinition& op,
                           const SourceLine& source) {
  Attributes attributes;
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    const auto schema = std::ranges::find(op.attributes, name, &AttributeSchema::name);
    try {
      // The call itself refuses a name that the op lacks, and suggests the nearest.
      attributes.set(
          name, schema == op.attributes.end() ? Attribute() : attribute_from(value, schema->kind));
    } catch (const nb::cast_error&) {
      throw Error(
          Code::invalid_argument,
          fmt::format("{}:{}: {}: {} is of the kind {}, and cannot be {}", source.file, source.line,
                      op.name, name, nb::str(nb::cast(schema->kind).attr("name")).c_str(),
                      nb::repr(value).c_str()));
    }
  }
  return attributes;
}

Values call_on(const OpDefinition& op, const RuntimeHandle& handle, Values inputs,
               const nb::dict& given, nb::handle where) {
  CallSite caller;
  caller.site.placement = placement_from(where);
  Attributes attributes = attributes_from(given, op, caller.site.source);
  const std::shared_ptr<Runtime> runtime = handle.get();
  const WithoutGil released;
  return call_op(*runtime, op.name, std::move(inputs), std::move(attributes), caller.site);
}

nb::list schemas_of(const OpDefinition& op) {
  nb::list schemas;
  for (const AttributeSchema& each : op.attributes)
    schemas.append(nb::make_tuple(each.name, each.kind, !each.fallback && !each.is_optional));
  return schemas;
}

}  // namespace

void bind_ops(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<AttributeKind> kinds(module, "AttributeKind");
  int index = 0;
  for (const char* name : {"flag", "integer", "number", "text", "dtype", "integers", "tensor",
                           "tensors", "device", "group", "variable", "graph"}) {
    kinds.value(name, static_cast<AttributeKind>(index++));
  }

  nb::class_<OpDefinition>(module, "Op")
      .def_ro("name", &OpDefinition::name)
      .def_ro("summary", &OpDefinition::summary)
      .def_ro("min_inputs", &OpDefinition::min_inputs)
      .def_ro("max_inputs", &OpDefinition::max_inputs)
      .def_ro("is_elementwise", &OpDefinition::is_elementwise)
      .def("attributes", schemas_of)
      .def("call", call_on, "runtime"_a, "inputs"_a, "attributes"_a, "on"_a.none());
  module.def(
      "find_op", [](std::string_view name) { return builtin_ops().find(name).get(); },
      nb::rv_policy::reference);
  module.def("op_names", [] {
    nb::list names;
    for (const auto& op : builtin_ops().ops()) names.append(op->name);
    return names;
  });
}

}  // namespace rondo::python
