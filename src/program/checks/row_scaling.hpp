// How each value of a graph grows with the rows of its batch. That tells a sum from a mean, and a
// member's own figure from one that is already over all ranks.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"
#include "program/definition.hpp"

namespace rondo {

/// The graph must outlive it.
class RowScaling {
 public:
  struct Scaling {
    bool is_of_rows = false;
    /// Whether the value has an entry for each row.
    bool has_row_axis = false;
    /// Whether the value covers only the member's own share of the rows.
    bool is_own = false;
    /// The powers of the share's rows and of the batch's with which each element grows.
    int own_power = 0;
    int batch_power = 0;
    /// A node that has divided the rows' sum by a constant, which equals their usual number.
    const Node* doubt = nullptr;

    [[nodiscard]] int power() const noexcept { return own_power + batch_power; }
    /// Once it is joined with the other members', or taken to another device.
    [[nodiscard]] Scaling as_whole() const noexcept {
      return {is_of_rows, has_row_axis, false, 0, power(), doubt};
    }
  };

  /// What graphs have been found to send.
  using Sent = std::unordered_map<Meeting, Scaling, Meeting::Hash>;

  /// The object adds to `sent`, and takes what it receives from there.
  RowScaling(const GraphData& graph, std::span<const Feed> feeds, std::int64_t batch, Sent& sent);

  [[nodiscard]] Scaling read(const ValueRef& value) const;
  /// Whether a reduction with those attributes would take the input's rows together.
  [[nodiscard]] bool reduces_rows(const ValueRef& input, const Attributes& attributes) const;

  /// Throws `invalid_argument` for a sum that a constant may or may not have made a mean.
  [[nodiscard]] MetricKind kind_of(const ValueRef& value) const;

  /// The first node that divides by the size of a member's share, and whose result goes further
  /// than a metric. `outputs` is how many of the graph's outputs are reported as such.
  [[nodiscard]] const Node* mean_of_share(std::size_t outputs) const;

 private:
  [[nodiscard]] const Shape& shape_of(const ValueRef& value) const;
  [[nodiscard]] Scaling of_inputs(const Node& node) const;
  [[nodiscard]] Scaling of_collective(std::size_t index, Sent& sent) const;
  [[nodiscard]] Scaling of_op(std::size_t index) const;
  [[nodiscard]] std::optional<double> constant_of(const ValueRef& value) const;
  [[nodiscard]] bool divides_by_usual_rows(const Node& node) const;

  const GraphData& graph_;
  std::int64_t batch_;
  /// By node.
  std::vector<Scaling> scalings_;
};

/// The types of the graph's nodes for a batch of that many rows. Throws as `infer_graph` does.
std::vector<NodeTypes> types_for_batch(const GraphData& graph, std::span<const Feed> feeds,
                                       std::int64_t rows);

}  // namespace rondo
