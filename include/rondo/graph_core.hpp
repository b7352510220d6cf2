// The Graph class alone, since a node's attribute may hold one. Include graph.hpp to use it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "rondo/device.hpp"
#include "rondo/export.h"

namespace rondo {

struct GraphData;
struct NodeOptions;
struct OpDefinition;
struct ValueRef;

/// Immutable, cheap to copy, and safe to share among threads and runtimes.
class RONDO_API Graph {
 public:
  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] const Group& devices() const noexcept;

  /// The number of nodes.
  [[nodiscard]] std::size_t size() const noexcept;
  /// What would add the node at `index` again: with its placement, and the attributes that were
  /// left out. `node` and `op` throw `out_of_range` past the end.
  [[nodiscard]] NodeOptions node(std::size_t index) const;
  [[nodiscard]] const OpDefinition& op(std::size_t index) const;
  [[nodiscard]] std::span<const ValueRef> outputs() const noexcept;

 private:
  friend struct GraphData;
  explicit Graph(std::shared_ptr<const GraphData> data) noexcept : data_(std::move(data)) {}

  std::shared_ptr<const GraphData> data_;
};

}  // namespace rondo
