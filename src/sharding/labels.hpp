// The labels that a sharding rule puts on the axes of a node's tensors.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "rondo/shape.hpp"

namespace rondo::spmd {

struct AxisLabel {
  /// A small letter, or a higher number for an axis of `...`. An axis that must be whole has none.
  std::optional<int> name{};
  bool broadcasts = false;
};

/// One for each axis of a tensor, or none at all if it must be whole.
using Labels = std::vector<AxisLabel>;

struct NodeLabels {
  std::vector<Labels> inputs{};
  std::vector<Labels> results{};
  Labels variable{};
};

/// `parse_labels` and `parse_node_labels` throw `invalid_argument` if the text does not fit the
/// shapes.
Labels parse_labels(std::string_view text, const Shape& shape);
NodeLabels parse_node_labels(std::string_view text, std::span<const TensorType> inputs,
                             std::span<const TensorType> results);

std::optional<std::size_t> axis_labelled(const Labels& labels, int name) noexcept;

}  // namespace rondo::spmd
