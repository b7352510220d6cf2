#include "ops/transformer/attention_formula.hpp"

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "ops/convert.hpp"

namespace rondo::ops {
namespace {

class AttentionFormula {
 public:
  // `inputs` are those of the Attention.
  AttentionFormula(Decomposition& node, std::span<const ValueRef> inputs)
      : node_(node),
        inputs_(inputs),
        dtype_(dtype_of(0)),
        queries_(heads_first(widened(inputs[0]))),
        keys_(for_each_head(1)),
        values_(for_each_head(2)) {
    ValueRef scores = node_.add("Mul", {product(queries_, turned(keys_)), scale(queries_)});
    if (const auto softcap = node_.attributes.get<double>("softcap"); softcap != 0) {
      const ValueRef cap = node_.constant(softcap, scores);
      fractions_ = node_.add("Tanh", {node_.add("Div", {scores, cap})});
      scores = node_.add("Mul", {*fractions_, cap});
    }
    scores = masked(scores);
    // A softmax of nothing but minus infinity would be NaN, and so would its gradient.
    const ValueRef zero = node_.constant(0, scores);
    const ValueRef sees_nothing = node_.add(
        "Equal", {node_.add("ReduceMax", {scores}, {{"axes", Integers{-1}}}), hidden(scores)});
    const ValueRef shares =
        node_.add("Softmax", {node_.add("Where", {sees_nothing, zero, scores})});
    shares_ = node_.add("Where", {sees_nothing, zero, shares});
  }

  ValueRef result() { return narrowed(heads_first(product(shares_, values_)), 0); }

  std::vector<ValueRef> gradients(const ValueRef& by_result, bool by_mask) {
    const ValueRef gradient = heads_first(widened(by_result));
    const ValueRef by_shares = product(gradient, turned(values_));
    const ValueRef mean =
        node_.add("ReduceSum", {node_.add("Mul", {shares_, by_shares})}, {{"axes", Integers{-1}}});
    const ValueRef by_scores = node_.add("Mul", {shares_, node_.add("Sub", {by_shares, mean})});
    ValueRef slopes = node_.add("Mul", {by_scores, scale(queries_)});
    if (fractions_) {
      const ValueRef squares = node_.add("Mul", {*fractions_, *fractions_});
      slopes = node_.add("Mul", {slopes, node_.add("Sub", {node_.constant(1, slopes), squares})});
    }
    std::vector all{narrowed(heads_first(product(slopes, keys_)), 0),
                    summed_over_heads(product(turned(slopes), queries_), 1),
                    summed_over_heads(product(turned(shares_), gradient), 2)};
    if (by_mask) all.push_back(narrowed(node_.add("SumLike", {by_scores, inputs_[3]}), 3));
    return all;
  }

 private:
  ValueRef widened(const ValueRef& value) {
    return node_.add("Cast", {value}, {{"to", accumulator_of(dtype_)}});
  }
  [[nodiscard]] DType dtype_of(std::size_t input) const {
    return node_.types(inputs_[input])[0].dtype;
  }
  ValueRef narrowed(const ValueRef& value, std::size_t like_input) {
    return node_.add("Cast", {value}, {{"to", dtype_of(like_input)}});
  }
  // This transposition is its own inverse.
  ValueRef heads_first(const ValueRef& value) {
    return node_.add("Transpose", {value}, {{"perm", Integers{0, 2, 1, 3}}});
  }
  ValueRef turned(const ValueRef& value) {
    return node_.add("Transpose", {value}, {{"perm", Integers{0, 1, 3, 2}}});
  }
  ValueRef product(const ValueRef& left, const ValueRef& right) {
    return node_.add("MatMul", {left, right});
  }
  ValueRef hidden(const ValueRef& like) {
    return node_.constant(-std::numeric_limits<double>::infinity(), like);
  }
  ValueRef indices(std::size_t input, std::int64_t axis) {
    return node_.add("RangeLike", {inputs_[input]}, {{"axis", axis}});
  }
  ValueRef extent(std::size_t input, std::int64_t axis) {
    const ValueRef count = node_.add("Size", {indices(input, axis)});
    return node_.add("Max", {count, node_.constant(1, count)});
  }

  // For each head of the queries, the head of the keys that it shares.
  ValueRef key_heads() {
    return node_.add("Div", {node_.add("Mul", {indices(0, 2), extent(1, 2)}), extent(0, 2)});
  }
  ValueRef for_each_head(std::size_t input) {
    return heads_first(
        node_.add("Gather", {widened(inputs_[input]), key_heads()}, {{"axis", std::int64_t{2}}}));
  }
  ValueRef summed_over_heads(const ValueRef& value, std::size_t input) {
    const ValueRef sums = node_.add("GatherGrad", {heads_first(value), inputs_[input], key_heads()},
                                    {{"axis", std::int64_t{2}}});
    return narrowed(sums, input);
  }

  ValueRef scale(const ValueRef& like) {
    if (const double* const given = node_.attributes.find<double>("scale"))
      return node_.constant(*given, like);
    return node_.add("Div", {node_.constant(1, like), node_.add("Sqrt", {widened(extent(0, 3))})});
  }

  ValueRef masked(ValueRef scores) {
    const auto hide = [&](const ValueRef& where) {
      scores = node_.add("Where", {where, hidden(scores), scores});
    };
    const ValueRef keys = indices(1, 1);
    const DType kind = dtype_of(inputs_.size() - 1);
    if (kind == DType::i64) {
      const ValueRef ranges = node_.add("Unsqueeze", {inputs_[3]}, {{"axes", Integers{1}}});
      const ValueRef first =
          node_.add("Split", {ranges}, {{"axis", std::int64_t{3}}, {"split", Integers{1, 1}}});
      hide(node_.add("Less", {keys, first}));
      hide(node_.add("Not", {node_.add("Less", {keys, {first.node, 1}})}));
    } else if (kind == DType::boolean) {
      hide(node_.add("Not", {inputs_[3]}));
    } else if (inputs_.size() > 3) {
      scores = node_.add("Add", {scores, widened(inputs_[3])});
    }
    if (node_.attributes.get<bool>("is_causal")) {
      hide(node_.add("Greater",
                     {keys, node_.add("Unsqueeze", {indices(0, 1)}, {{"axes", Integers{1}}})}));
    }
    return scores;
  }

  Decomposition& node_;
  std::span<const ValueRef> inputs_;
  DType dtype_;
  // `queries_`, `keys_`, `values_` and `shares_` have the heads before the positions, and as many
  // heads as the queries.
  ValueRef queries_;
  ValueRef keys_;
  ValueRef values_;
  ValueRef shares_;
  // The capped scores, over the cap.
  std::optional<ValueRef> fractions_;
};

}  // namespace

std::vector<ValueRef> decompose_attention(Decomposition& node) {
  return {AttentionFormula(node, node.inputs).result()};
}

std::vector<ValueRef> decompose_attention_grad(Decomposition& node) {
  return AttentionFormula(node, node.inputs.subspan(1))
      .gradients(node.inputs[0], node.attributes.get<bool>("by_mask"));
}

}  // namespace rondo::ops
