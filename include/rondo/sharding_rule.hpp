// How an op says along which axes its nodes may be split over devices.
//
//   op.sharding = [](ShardingContext& node) { node.label("mk,kn->mn"); };  // A matrix product.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/graph.hpp"
#include "rondo/sharding.hpp"

namespace rondo {

/// An axis that is cut into `blocks` equal blocks, which are dealt out to `ranks` ranks.
struct SplitAxis {
  /// `unknown_extent` if the number is known only as the graph runs.
  std::int64_t blocks = 0;
  std::size_t ranks = 1;
};

/// Valid for one call of a rule, on the thread that was given it. A rule is called only if the
/// number of axes of every input and result is known. An index past the end throws `out_of_range`.
///
/// Most rules only describe their node, and each rank then runs the op itself on its shares. A rule
/// may go on to compute its results from other ops, after which it may describe no more.
class RONDO_API ShardingContext {
 public:
  [[nodiscard]] virtual const Attributes& attributes() const noexcept = 0;
  /// The types on one device. Inputs that stand for attributes come last.
  [[nodiscard]] virtual std::span<const TensorType> inputs() const noexcept = 0;
  [[nodiscard]] virtual std::span<const TensorType> results() const noexcept = 0;
  /// How that axis of an input is split as it arrives, if it is.
  [[nodiscard]] virtual std::optional<SplitAxis> split(std::size_t input,
                                                       std::size_t axis) const = 0;

  // Describing the node.

  /// Labels the axes of the inputs and results, as einsum does: "...k,nk,n->...n". Axes of one
  /// letter are cut together, into the same number of blocks, though their extents may differ. A
  /// result that lacks the letter is then the sum of the ranks' results.
  ///
  /// `_` is an axis that must be whole, and so is every axis of an input that has no labels. A
  /// capital is the same letter on an axis that is broadcast if it is 1, or missing at the front.
  /// `...` stands for any number of such axes, matched from their end. Labels of inputs that the
  /// node leaves out are ignored. `variable` labels the variable of a state op.
  virtual void label(std::string_view axes, std::string_view variable) = 0;
  void label(std::string_view axes) { label(axes, {}); }
  /// Says that the ranks' results are combined by "min", "max" or "prod", and not by "sum".
  virtual void reduces_by(std::string reduce) = 0;
  /// Says that this input is added to the results, as a bias is. Where those are summed over the
  /// ranks, all ranks but one are given zeros for it.
  virtual void adds(std::size_t input) = 0;
  /// Says that the op's results for a sum of inputs are the sum of its results for each. A sum over
  /// the ranks may then be put off until after it.
  virtual void is_linear() = 0;

  // Computing its results.

  /// Whether the axes of that letter are cut.
  [[nodiscard]] virtual bool is_split(char letter) = 0;
  /// Each member's share of a result, in rank order, with `unknown_extent` for what is not known.
  [[nodiscard]] virtual std::vector<Share> result_shares(std::size_t result) = 0;
  /// Each member's share of an input, in rank order, with `unknown_extent` for what is not known.
  [[nodiscard]] virtual std::vector<Share> input_shares(std::size_t input) = 0;
  /// The value whose components are the shares of that input.
  [[nodiscard]] virtual ValueRef input(std::size_t index) = 0;
  /// The whole extent of an input's axis, as an i64[1]. The input's elements do not move for it.
  [[nodiscard]] virtual ValueRef extent(std::size_t input, std::size_t axis) = 0;
  /// Adds a node on every member, and gives its first result.
  virtual ValueRef add(std::string op, std::vector<ValueRef> operands, Attributes given) = 0;
  ValueRef add(std::string op, std::vector<ValueRef> operands) {
    return add(std::move(op), std::move(operands), {});
  }
  /// Gives the shares of all the results, as the labels describe them, in place of the op's own.
  virtual void give(std::vector<ValueRef> values) = 0;

 protected:
  ~ShardingContext() = default;
};

}  // namespace rondo
