// Reading the nodes, outputs and metrics of one graph into a GraphBuilder.
#pragma once

#include <map>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "program/expressions/expression_reader.hpp"
#include "program/reader/declarations.hpp"
#include "program/reader/graph_text.hpp"

namespace rondo {

/// What it is given must outlive it.
class GraphReader {
 public:
  GraphReader(const GraphText& text, Declarations& declarations, const OpRegistry& registry,
              const std::stop_token& stop);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] bool has_dataset() const noexcept { return dataset_.has_value(); }
  [[nodiscard]] bool has_predictions() const noexcept { return !predictions_.empty(); }

  /// Makes a run give the bool scalar that `name` refers to.
  Condition add_condition(const YamlValue& name);

  ProgramGraph finish() &&;

  // For the short forms, which add ordinary nodes.

  /// `place` takes the blame.
  ValueRef add_node(const OpDefinition& op, NodeOptions options, const YamlValue& place);
  /// Sets those that the keys of `node` give.
  void read_attributes(const YamlValue& node, const OpDefinition& op, Attributes& attributes) const;
  [[nodiscard]] ValueRef read_reference(const YamlValue& written) const;
  /// Throws if a node further down has that name.
  void check_is_not_below(const YamlValue& written, std::string_view name) const;
  [[nodiscard]] bool has_node(std::string_view name) const { return node_names_.contains(name); }
  [[nodiscard]] std::span<const std::string_view> node_names() const { return node_names_.all(); }
  [[nodiscard]] GraphBuilder& builder() noexcept { return builder_; }
  [[nodiscard]] const OpRegistry& registry() const noexcept { return registry_; }
  [[nodiscard]] bool is_body() const noexcept { return is_body_; }
  /// The fields of the graph's data set, if it has one.
  [[nodiscard]] std::span<const Field> fields() const;
  [[nodiscard]] std::int64_t batch() const {
    return declarations_.datasets()[dataset_.value()].batch;
  }
  [[nodiscard]] std::span<const Feed> feeds() const noexcept { return feeds_; }

 private:
  /// For a body of one of `outer`'s nodes.
  GraphReader(const GraphText& text, const GraphReader& outer, Device device);

  void add_nodes();
  void add_long_node(const YamlValue& node);
  void add_short_node(const YamlValue& node, const KeyedValue& written);
  /// Besides a node, it may be a variable or a field.
  [[nodiscard]] ValueRef find_value(const YamlValue& written);
  [[nodiscard]] ValueRef read_metric(const YamlValue& written);
  void add_gradients(const YamlValue& node, const YamlValue& name);
  const OpDefinition& read_op(const YamlValue& node, std::string_view name) const;
  NodeOptions read_node(const YamlValue& node, const OpDefinition& op);
  Attribute read_attribute(const YamlValue& node, const YamlValue& value,
                           const AttributeSchema& schema) const;
  [[nodiscard]] Graph read_body(const YamlValue& node, const YamlValue& value) const;
  void read_awaited(const YamlValue& written, std::vector<ValueRef>& awaited) const;

  ValueRef add_fed_node(const YamlValue& node, const NodeOptions& options, Feed::Kind kind);
  ValueRef add_batch(const YamlValue& node, const NodeOptions& options);
  ValueRef add_feed(const NodeOptions& options, const Feed& feed, Integers shape);
  ValueRef add_output(const YamlValue& written) { return add_output(find_value(written)); }
  ValueRef add_output(const ValueRef& value);
  void add_prediction(const YamlValue& item, Names& listed);

  const GraphText& text_;
  Declarations& declarations_;
  const OpRegistry& registry_;
  const std::stop_token& stop_;
  bool is_body_ = false;
  std::string name_;
  GraphBuilder builder_;
  /// The expression reader is used only while the constructor runs, so the graph reader may be
  /// moved after that.
  std::optional<ExpressionReader> expressions_;
  std::uint64_t short_fingerprint_ = 0;
  /// The place in the text of the node that is being read.
  std::size_t reading_ = 0;
  Names node_names_{"node"};
  /// The names of short nodes, which a later one may take again.
  std::set<std::string_view> short_names_;
  std::vector<ValueRef> nodes_;
  /// The results of each Gradient, by its place in `nodes_`.
  std::map<std::size_t, std::vector<ValueRef>> gradients_;
  std::vector<Feed> feeds_;
  std::vector<std::string> outputs_;
  std::vector<std::string> metrics_;
  std::vector<MetricForm> metric_forms_;
  std::vector<Prediction> predictions_;
  std::vector<LabelUse> label_uses_;
  std::size_t output_count_ = 0;
  std::optional<std::size_t> dataset_;
  bool changes_variables_ = false;
  bool has_batch_ = false;
  /// Whether some Batch gives each member of a group its own rows.
  bool shares_rows_ = false;
};

}  // namespace rondo
