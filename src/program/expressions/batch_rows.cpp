// In an expression, a batch is one tensor, though each rank holds only its own share of the rows.

#include <algorithm>
#include <utility>

#include "graph/graph_data.hpp"
#include "program/expressions/expression_reader.hpp"
#include "program/reader/graph_reader.hpp"

namespace rondo {

RowScaling ExpressionReader::row_scaling() const {
  RowScaling::Sent sent;
  return {GraphData::of(graph_.builder()), graph_.feeds(), graph_.batch(), sent};
}

ValueRef ExpressionReader::over_all_ranks(const YamlValue& place, const ValueRef& own,
                                          std::string_view reduce) {
  if (placement(own).group() == nullptr) return own;
  return add(place, "AllReduce",
             {.inputs = {own}, .attributes = {{"reduce", std::string(reduce)}}});
}

ValueRef ExpressionReader::reduce(const YamlValue& place, std::string_view op,
                                  NodeOptions options) {
  const auto is_over_shares = [&] {
    const RowScaling scaling = row_scaling();
    return scaling.read(options.inputs[0]).is_own &&
           scaling.reduces_rows(options.inputs[0], options.attributes);
  };
  if (!graph_.has_dataset() || options.inputs.size() != 1 || !is_over_shares())
    return add(place, op, std::move(options));
  has_reduced_batch_ = true;
  const ValueRef rows = options.inputs[0];
  const bool is_mean = op == "ReduceMean";
  // Neither the sum nor the count of a mean fits in 16 bits.
  const DType dtype = type(rows).dtype;
  if (is_mean && size_of(dtype) < size_of(DType::f32))
    options.inputs[0] = cast(place, rows, DType::f32);
  const ValueRef whole =
      over_all_ranks(place, add(place, is_mean ? "ReduceSum" : op, std::move(options)),
                     op == "ReduceMax"   ? "max"
                     : op == "ReduceMin" ? "min"
                                         : "sum");
  if (!is_mean) return whole;
  ValueRef count = over_all_ranks(place, add(place, "Size", {.inputs = {rows}}));
  if (type(whole).shape.rank() > 0)
    count = add(place, "Div", {.inputs = {count, add(place, "Size", {.inputs = {whole}})}});
  count = cast(place, count, type(whole).dtype);
  return cast(place, add(place, "Div", {.inputs = {whole, count}}), dtype);
}

void ExpressionReader::check_is_not_summed_twice(const YamlValue& place,
                                                 const NodeOptions& all_reduce) const {
  const std::string* const how = all_reduce.attributes.find<std::string>("reduce");
  if (!has_reduced_batch_ || all_reduce.inputs.empty() || (how != nullptr && *how != "sum")) return;
  const RowScaling::Scaling scaling = row_scaling().read(all_reduce.inputs[0]);
  if (!scaling.is_of_rows || scaling.is_own || scaling.has_row_axis) return;
  place.refuse(
      "this value is already of the whole batch, as sum and mean give it, so an all-reduce would "
      "count it once for each rank; leave the all-reduce out");
}

ValueRef ExpressionReader::mean_of_each_row(const YamlValue& place, const ValueRef& value) {
  const TensorType own = type(value);
  const auto* const unknown = std::ranges::find(own.shape, unknown_extent);
  const std::int64_t row_axis = unknown != own.shape.end() ? unknown - own.shape.begin() : 0;
  Integers axes;
  for (std::int64_t axis = 0; std::cmp_less(axis, own.shape.rank()); ++axis) {
    if (axis != row_axis) axes.push_back(axis);
  }
  if (axes.empty()) return value;
  return add(place, "ReduceMean",
             {.inputs = {is_float(own.dtype) ? value : cast(place, value, DType::f32)},
              .attributes = {{"axes", axes}, {"keepdims", false}}});
}

void ExpressionReader::note_label_use(const YamlValue& place, const ValueRef& value,
                                      std::optional<std::int64_t> most_classes) {
  for (const auto& [name, rows] : fields_) {
    const auto field = std::ranges::find(graph_.fields(), name, &Field::name);
    if (rows.node != value.node || !field->table || !field->table->is_label) continue;
    label_uses_.push_back(
        {place.where(), static_cast<std::size_t>(field - graph_.fields().begin()), most_classes});
  }
}

}  // namespace rondo
