#include "graph/graph_data.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rondo {

const std::string& Graph::name() const noexcept { return data_->name; }

std::string describe(const Node& node) {
  return fmt::format("{}{}{} \"{}\"", node.origin, node.origin.empty() ? "" : ": ", node.op->name,
                     node.name);
}

std::string describe(const Node& node, Device device) {
  return fmt::format("{} on {}", describe(node), to_string(device));
}

void NodeTypes::push_back(std::span<const TensorType> results) {
  result_count_ = results.size();
  const bool shared = types_.size() == result_count_;
  if (!shared || !std::ranges::equal(types_, results)) {
    // The first member to differ spells out those before it.
    while (types_.size() < members_ * result_count_) {
      types_.push_back(types_[types_.size() - result_count_]);
    }
    types_.insert(types_.end(), results.begin(), results.end());
  }
  ++members_;
}

}  // namespace rondo
