// Turning the expressions of one graph into its nodes. All the nodes of an expression have its
// name, and each has the place of its own operator or call.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "program/checks/row_scaling.hpp"
#include "program/expressions/expression.hpp"
#include "program/reader/declarations.hpp"

namespace rondo {

class GraphReader;

class ExpressionReader {
 public:
  /// `is_training` says whether the graph has an optimiser.
  ExpressionReader(GraphReader& graph, Declarations& declarations, bool is_training)
      : graph_(graph), declarations_(declarations), is_training_(is_training) {}

  /// Starts a node's expression. `device` is for those of its ops that have no input.
  [[nodiscard]] Expression begin(std::string_view name, const YamlValue& written,
                                 std::optional<Placement> device = {});
  /// A number takes the dtype and the place of `like`.
  ValueRef value(const Expression& expression, std::optional<ValueRef> like = {});
  /// A variable's value as the nodes so far leave it, or a field's rows. None for any other name.
  std::optional<ValueRef> find_declared(const YamlValue& name);
  /// Of the names and the ops of the nodes that it has added, or 0 if there are none.
  [[nodiscard]] std::uint64_t fingerprint() const noexcept { return fingerprint_; }
  /// Call it when the graph has been given a node that may change a variable.
  void forget_reads() noexcept { reads_.clear(); }

  [[nodiscard]] const std::vector<LabelUse>& label_uses() const noexcept { return label_uses_; }
  /// Throws for an `AllReduce` of what `sum` or `mean` has taken over all the ranks.
  void check_is_not_summed_twice(const YamlValue& place, const NodeOptions& all_reduce) const;

  // For functions and layers.

  /// For the nodes so far, of a graph that has a data set.
  [[nodiscard]] RowScaling row_scaling() const;
  /// An `AllReduce`, if the value is on a group.
  ValueRef over_all_ranks(const YamlValue& place, const ValueRef& own,
                          std::string_view reduce = "sum");
  ValueRef mean_of_each_row(const YamlValue& place, const ValueRef& value);
  /// Does nothing unless the value is a table's label. See `LabelUse`.
  void note_label_use(const YamlValue& place, const ValueRef& value,
                      std::optional<std::int64_t> most_classes);
  ValueRef add(const YamlValue& place, std::string_view op, NodeOptions options);
  ValueRef cast(const YamlValue& place, const ValueRef& value, DType dtype);
  ValueRef constant(const Expression& literal, std::optional<ValueRef> beside, DType dtype);
  ValueRef read_variable(const YamlValue& place, const Variable& variable);
  /// The node's name, with a number after it from the second layer of that name on.
  [[nodiscard]] std::string next_layer_name() { return numbered(layers_); }
  /// See `Declarations::layer_variable`.
  [[nodiscard]] Variable declare(const YamlValue& name, const TensorType& type,
                                 const Initializer& initializer, const Sharding& sharding);
  /// An extent in which its members differ is unknown.
  [[nodiscard]] TensorType type(const ValueRef& value) const;
  [[nodiscard]] Placement placement(const ValueRef& value) const;
  [[nodiscard]] bool is_training() const noexcept { return is_training_; }
  [[nodiscard]] Document& document() const noexcept { return declarations_.document(); }

 private:
  using Counts = std::map<std::string, std::size_t>;

  [[nodiscard]] std::string numbered(Counts& counts) const;
  ValueRef named_value(const YamlValue& name);
  ValueRef operation(const Expression& expression);
  [[nodiscard]] std::pair<ValueRef, ValueRef> operands_of(const Expression& expression);
  void check_rows_meet_rows(const Expression& expression, const ValueRef& result,
                            std::pair<ValueRef, ValueRef> operands) const;
  ValueRef call(const Expression& expression);
  [[nodiscard]] const OpDefinition& find_op(const Expression& call) const;
  /// A reduction that covers the rows of all the ranks, if it covers any.
  ValueRef reduce(const YamlValue& place, std::string_view op, NodeOptions options);
  ValueRef call_op(const Expression& call, const OpDefinition& op);
  [[nodiscard]] std::vector<ValueRef> inputs_of(const OpDefinition& op,
                                                const std::vector<const Expression*>& written,
                                                const Variable* variable);
  void read_attributes(const OpDefinition& op, const Expression& call,
                       std::span<const Expression* const> written, NodeOptions& options);

  GraphReader& graph_;
  Declarations& declarations_;
  bool is_training_;
  /// The name and the device of the node that is being read.
  std::string name_;
  std::optional<Placement> device_;
  /// By name.
  Counts layers_;
  Counts distinct_nodes_;
  std::map<std::string_view, ValueRef> fields_;
  std::map<const VariableOptions*, ValueRef> reads_;
  std::uint64_t fingerprint_ = 0;
  std::vector<LabelUse> label_uses_;
  bool has_reduced_batch_ = false;
};

}  // namespace rondo
