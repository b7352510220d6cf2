#include "program/schedule/table_values.hpp"

#include "core/fail.hpp"
#include "files/table/cells.hpp"
#include "graph/graph_data.hpp"
#include "op/rules.hpp"

namespace rondo {

void check_label_uses(const ProgramGraph& graph, const LoadedDataset& data) {
  const GraphData& nodes = *GraphData::of(graph.graph);
  for (const Prediction& prediction : graph.predictions) {
    if (!prediction.field || !data.table(*prediction.field).is_label) continue;
    const ValueRef& value = nodes.outputs[prediction.output];
    const TensorType& type = nodes.types[value.node].of(0)[value.result];
    const TableColumn& column = data.table(*prediction.field).columns[0];
    if (!is_float(type.dtype) ||
        compatible(type.shape, {unknown_extent, std::ssize(column.classes)}))
      continue;
    refuse(
        "{}: it is {}, and so neither a class of column {} nor a float for each of its {} classes",
        prediction.subject, to_string(type), quote_cell(column.name), column.classes.size());
  }
  for (const LabelUse& use : graph.label_uses) {
    const TableColumn& column = data.table(use.field).columns[0];
    const std::vector<std::string>& classes = column.classes;
    if (use.most_classes && std::ssize(classes) > *use.most_classes) {
      refuse(
          "{}: column {} has {} classes, but this loss tells only {} apart; give the last layer "
          "an output for each class, and use cross_entropy",
          use.origin, quote_cell(column.name), classes.size(), *use.most_classes);
    }
    // Two classes are a yes and a no.
    if (use.most_classes || classes.size() <= 2) continue;
    for (std::size_t number = 0; number < classes.size(); ++number) {
      if (classes[number] == std::to_string(number)) continue;
      refuse(
          "{}: this would compute with the numbers of classes, such as {} for {}; for amounts, "
          "declare the field as \"columns: [{}]\"",
          use.origin, number, quote_cell(classes[number]), column.name);
    }
  }
}

Tensor in_units_of(const TableField& field, const Tensor& rows) {
  if (!field.is_standardized) return rows;
  Tensor amounts(rows.dtype() == DType::f64 ? DType::f64 : DType::f32, rows.shape());
  visit_dtype(rows.dtype(), [&]<class T>(std::type_identity<T>) {
    using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
    const std::span<Wide> written = amounts.mutable_elements<Wide>();
    for (std::size_t index = 0; index < written.size(); ++index) {
      const TableColumn& column = field.columns[index % field.columns.size()];
      const auto value = static_cast<Wide>(rows.elements<T>()[index]);
      written[index] = static_cast<Wide>(value * column.spread + column.center);
    }
  });
  return amounts;
}

std::vector<std::string> names_in_table(const TableField& field) {
  if (field.is_label) return field.columns[0].classes;
  std::vector<std::string> names(field.columns.size() > 1 ? field.columns.size() : 0);
  for (std::size_t index = 0; index < names.size(); ++index)
    names[index] = field.columns[index].name;
  return names;
}

}  // namespace rondo
