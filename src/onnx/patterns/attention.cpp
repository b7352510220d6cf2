// Softmax(scale * Q Kᵀ + mask) V, over heads that are an axis of their own or part of the batch.
#include <algorithm>
#include <limits>
#include <optional>

#include "onnx/patterns/patterns.hpp"
#include "onnx/symbols.hpp"

namespace rondo::importing {
namespace {

constexpr std::int64_t deepest_head = 4096;
constexpr double infinite_score = std::numeric_limits<double>::infinity();

struct Scores {
  Term queries;
  /// With positions last.
  Term keys;
  double scale = 1;
  /// Floats that are added to the scores, or bools that say which of those are seen.
  Term mask{};
};

// PyTorch turns the NaN of a query that sees no key into 0, and every other NaN with it.
Term without_nan_guard(const Term& weights) {
  if (!weights.is("Where") || weights.input(1).scalar() != 0.0) return weights;
  const Term is_nan = weights.input(0);
  const Term kept = weights.input(2);
  const bool tests_for_nan = is_nan.is("Not") && is_nan.input(0).is("Equal") &&
                             is_nan.input(0).inputs() == Terms{kept, kept};
  return tests_for_nan ? kept : weights;
}

bool is_all_zeros(const Term& mask) {
  const Term largest = mask.known() ? apply_op("ReduceMax", {apply_op("Abs", {mask})}) : mask;
  return largest.scalar() == 0.0;
}

// The op has one mask. Two that are added round otherwise than their sum does, and a sum does not
// hide a score that is NaN, so only masks of bools can be joined. Gives whether this one was taken.
bool join_mask(Scores& scores, const Term& mask) {
  const bool selects = mask.dtype() == DType::boolean;
  if (!selects && is_all_zeros(mask)) return true;
  if (scores.mask && (!selects || scores.mask.dtype() != DType::boolean)) return false;
  scores.mask = scores.mask ? apply_op("And", {scores.mask, mask}) : mask;
  return true;
}

std::optional<Scores> scores_in(const Term& term, int masks_allowed) {
  const auto [product, factor] = scaled(term);
  if (product.is("MatMul")) {
    const Scaled queries = scaled(product.input(0));
    const Scaled keys = scaled(product.input(1));
    return Scores{queries.base, keys.base, factor * queries.factor * keys.factor};
  }
  const bool selects = term.is("Where");
  if (masks_allowed == 0 || (!selects && !term.is("Add"))) return std::nullopt;
  const std::size_t first = selects ? 1 : 0;
  for (const std::size_t side : {0U, 1U}) {
    Term mask = term.input(first + 1 - side);
    // A key whose score is replaced by a finite number has weight whenever no score is greater.
    if (selects && mask.scalar() != -infinite_score) continue;
    std::optional<Scores> scores = scores_in(term.input(first + side), masks_allowed - 1);
    if (!scores) continue;
    if (selects) mask = side == 0 ? term.input(0) : negation(term.input(0));
    return join_mask(*scores, mask) ? scores : std::nullopt;
  }
  return std::nullopt;
}

// Where a mask hides all of a query's keys, Softmax gives NaN and the op zeros. So such a query is
// given scores that are NaN.
void keep_nan_of_hidden_rows(Scores& scores) {
  const Term mask = scores.mask;
  const Term queries = scores.queries;
  const bool selects = mask.dtype() == DType::boolean;
  const Term hidden = number(queries, -infinite_score);
  const Term terms = selects ? where(mask, number(queries, 0), hidden) : mask;
  const Term sees_nothing =
      equal(mask.rank() > 0 ? reduce("ReduceMax", terms, {-1}) : terms, hidden);
  if (is_all_zeros(cast(sees_nothing, DType::f32))) return;
  const Term nan = number(queries, std::numeric_limits<double>::quiet_NaN());
  scores.mask = selects ? apply_op("Or", {sees_nothing, mask}) : where(sees_nothing, nan, mask);
  if (selects) scores.queries = where(sees_nothing, nan, queries);
}

// What the op's result becomes if weights that are NaN count as 0. A value that is not finite
// still spoils its column, as it does when it is multiplied by 0.
Term with_nan_guard(const Term& result, const Term& values) {
  const Term cleaned = where(equal(result, result), result, number(result, 0));
  const Term is_infinite = equal(apply_op("Abs", {result}), number(result, infinite_score));
  return where(is_infinite, result, cleaned + reduce("ReduceSum", values * 0.0, {1}));
}

// The op broadcasts neither its queries, keys and values, nor its scores to a mask's shape.
bool needs_no_broadcast(const Scores& scores, const Term& values, const Term& all_scores) {
  const Integers& q = symbols_of(scores.queries);
  const Integers& k = symbols_of(scores.keys);
  const Integers& v = symbols_of(values);
  const Integers& s = symbols_of(all_scores);
  if (q.size() < 3 || q.size() > 4 || k.size() != q.size() || v.size() != q.size() ||
      s.size() != q.size())
    return false;
  const auto may_equal = [](std::int64_t left, std::int64_t right) {
    return left == right || (left != 1 && right != 1 && (is_symbol(left) || is_symbol(right)));
  };
  const auto fits = [&](std::int64_t own, std::int64_t with_mask) {
    return own == with_mask || (own != 1 && (is_symbol(own) || is_symbol(with_mask)));
  };
  Integers own = q;
  own.back() = k.back();
  return std::equal(q.begin(), q.end() - 2, k.begin(), may_equal) &&
         std::equal(q.begin(), q.end() - 2, v.begin(), may_equal) &&
         std::ranges::equal(own, s, fits) && v.back() <= deepest_head;
}

}  // namespace

Term recognize_attention(const Term& term) {
  if (!term.is("MatMul")) return {};
  const Term softmax = without_nan_guard(term.input(0));
  if (!softmax.is("Softmax") || !softmax.type().shape.has_rank() ||
      softmax.axis(softmax.attributes().get<std::int64_t>("axis")) != softmax.rank() - 1)
    return {};
  std::optional<Scores> scores = scores_in(softmax.input(0), 2);
  if (!scores || !needs_no_broadcast(*scores, term.input(1), softmax)) return {};

  const bool is_guarded = softmax != term.input(0);
  if (scores->mask && !is_guarded) keep_nan_of_hidden_rows(*scores);

  const bool has_heads = term.rank() == 4;
  const auto by_position = [&](const Term& x) {
    return has_heads ? transpose(x, {0, 2, 1, 3}) : unsqueeze(x, {2});
  };
  Terms inputs{by_position(scores->queries), by_position(move_axis(scores->keys, -1, -2)),
               by_position(term.input(1))};
  if (const Term& mask = scores->mask)
    inputs.push_back(!has_heads && mask.rank() == 3 ? unsqueeze(mask, {1}) : mask);
  Term result = apply_op("Attention", inputs, {{"scale", scores->scale}});
  if (is_guarded) result = with_nan_guard(result, inputs[2]);
  return has_heads ? transpose(result, {0, 2, 1, 3}) : squeeze(result, {2});
}

}  // namespace rondo::importing
