// What a fused node's rules and its two kernels share: its parts' types, and its variables.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph_data.hpp"
#include "op/hooks.hpp"

namespace rondo {

/// The most parts of one fused node, and the most variables among them.
inline constexpr std::size_t most_fused_parts = 48;
inline constexpr std::size_t most_fused_variables = 8;

using PartVisitor = FunctionRef<void(const Node&, const Inference&, const TensorType& result)>;

/// Gives the types of the inputs, and then of each part.
std::vector<TensorType> infer_parts(const Fusion& fusion, std::span<const TensorType> inputs,
                                    std::size_t rank, std::optional<PartVisitor> visit = {});

/// The type of a product whose inputs are the context's first.
TensorType product_type(const Node& product, const KernelContext& context);

/// The variables of a fused node, which count in the order of their first parts.
class FusedVariables {
 public:
  /// Is given each variable's old and new value, which mostly are the same memory.
  using Write = FunctionRef<void(std::span<const Tensor* const> old, std::span<Tensor> updated)>;

  /// The object points into `fusion`.
  explicit FusedVariables(const Fusion& fusion);

  [[nodiscard]] std::size_t size() const noexcept { return variables_.size(); }
  /// Of the variable that the part reads or writes.
  [[nodiscard]] std::size_t index_of(const Node& part) const;
  /// The part that writes the variable.
  [[nodiscard]] std::size_t writer_of(std::size_t index) const { return variables_[index].writer; }

  /// Makes what `write` computes the variables' values and the node's results. All else that can
  /// fail comes before it.
  void update(KernelContext& context, Write write) const;

 private:
  struct Entry {
    const Node* first = nullptr;
    std::size_t writer = 0;
  };
  std::vector<Entry> variables_;
};

}  // namespace rondo
