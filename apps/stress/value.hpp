// The harness's own values and arithmetic: plain loops that share no code with the runtime's.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/tensor.hpp"
#include "scenario.hpp"

namespace rondo::stress {

/// A double holds any element of the dtypes that are generated.
struct Value {
  Type type;
  std::vector<double> elements;
};

Value filled(const Type& type, double element);
/// The step is added to each element, so step 0 gives the constant that a graph starts from.
Value payload(const Operation& node, std::size_t rank, int device, std::int64_t step);
/// What fills a variable's copy at first.
constexpr double initial_element(int device) noexcept { return device + 1; }
/// The lengths into which a member of an all-to-all cuts `node.rows`.
std::vector<std::int64_t> uneven_lengths(const Operation& node, std::size_t rank,
                                         std::size_t ranks);

Value sum(const Value& left, const Value& right);

/// What one member brings to a collective.
struct Contribution {
  const Operation* node = nullptr;
  /// The member's place among the members of its own node.
  std::size_t rank = 0;
  const Value* input = nullptr;
};

bool agree(std::span<const Contribution> members);
/// The result of each member, in rank order. They must agree.
std::vector<Value> collective_results(std::span<const Contribution> members);

Tensor to_tensor(const Value& value);
/// The first difference in words, if there is any.
std::optional<std::string> difference(const Value& expected, const Tensor& given);

}  // namespace rondo::stress
