// TopK. Both kinds of device order the same keys, and of equal elements take the earlier first.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "gpu/work/sort_keys.hpp"
#include "ops/convert.hpp"
#include "ops/derivative.hpp"
#include "ops/families.hpp"
#include "ops/indexing/locate.hpp"
#include "ops/indexing/rows.hpp"
#include "ops/launch.hpp"
#include "ops/sharding/rules.hpp"
#include "ops/strided.hpp"

namespace rondo::ops {
namespace {

void top_k_shape(const Inference& node, std::span<TensorType> results) {
  Shape shape = node.inputs[0].shape;
  const std::size_t axis = checked_axis(node.attributes.get<std::int64_t>("axis"), shape);
  std::int64_t k = unknown_extent;
  if (node.operands.empty()) {
    k = only_integer(node.attributes, "k");
    if (k < 0 || (shape[axis] != unknown_extent && k > shape[axis])) {
      refuse("k is {}; it must be from 0 to the extent of axis {} of {}", k, axis,
             to_string(node.inputs[0]));
    }
  }
  shape[axis] = k;
  results[0].shape = results[1].shape = shape;
}

// The selection keeps up to twice k candidates, and then drops all but the best k. After a few such
// rounds nearly every element fails the first comparison.
void select_on_cpu(KernelContext& context, const work::SortKeys& keys, std::int64_t k,
                   Tensor& indices) {
  using Candidate = std::pair<std::int64_t, std::int64_t>;
  const work::SortKeysBody body{keys};
  const work::Lines& lines = keys.lines;
  auto* const out = mutable_data_of<std::int64_t>(indices);
  const auto select_lines = [&](std::int64_t begin, std::int64_t end) {
    std::vector<Candidate> best;
    for (std::int64_t line = begin; line < end; ++line) {
      best.clear();
      std::int64_t worst_key = INT64_MAX;
      const std::byte* const first = keys.in + body.start_of(line) * width_of(keys.dtype);
      for (std::int64_t place = 0; place < lines.extent; ++place) {
        std::int64_t bits = 0;
        std::memcpy(&bits, first + place * lines.inner * width_of(DType::i64), sizeof(bits));
        const std::int64_t key = body.key_of(bits);
        if (key > worst_key) continue;
        best.emplace_back(key, place);
        if (std::ssize(best) < 2 * k) continue;
        std::nth_element(best.begin(), best.begin() + k - 1, best.end());
        best.resize(k);
        worst_key = best.back().first;
      }
      std::sort(best.begin(), best.end());
      const std::int64_t start = line / lines.inner * k * lines.inner + line % lines.inner;
      for (std::int64_t rank = 0; rank < k; ++rank)
        out[start + rank * lines.inner] = best[rank].second;
    }
  };
  context.shard(lines.outer * lines.inner, static_cast<double>(2 * lines.extent + 50 * k),
                select_lines);
}

void select_on_gpu(KernelContext& context, work::SortKeys keys, std::int64_t k, Tensor& indices) {
  const auto [outer, extent, inner] = keys.lines;
  Tensor entries = context.allocate(DType::i64, {outer * inner, 2, extent});
  keys.out = mutable_data_of<std::int64_t>(entries);
  launch(context, keys);
  const Tensor sorted =
      sorted_entries(context, {.rows = {.count = extent}, .in = keys.out, .lists = outer * inner});
  const Shape shape{outer, k, inner};
  const std::int64_t width = width_of(DType::i64);
  copy_strided(context, shape, width, sorted.data() + extent * width,
               {inner * 2 * extent, 1, 2 * extent}, indices.mutable_data(), strides_of(shape));
}

void top_k(KernelContext& context, std::int64_t given_axis, bool wants_largest) {
  const Tensor& input = context.input(0);
  Tensor& indices = context.allocate_result(1);
  if (indices.count() > 0) {
    const std::size_t axis = checked_axis(given_axis, input.shape());
    const AroundAxis parts = around_axis(input.shape(), axis);
    const Tensor wide = converted(context, input, widest_of(input.dtype()));
    const work::SortKeys keys{
        wide.dtype(), wants_largest, {parts.outer, parts.extent, parts.inner}, wide.data()};
    if (is_on_gpu(context)) {
      select_on_gpu(context, keys, indices.shape()[axis], indices);
    } else {
      select_on_cpu(context, keys, indices.shape()[axis], indices);
    }
  }
  const Located located = by_valid_elements.locate(context, input.shape(), indices, given_axis);
  gather_rows(context, located.parts, located.rows);
}

Kernel top_k_kernel(const Attributes& attributes) {
  return [axis = attributes.get<std::int64_t>("axis"),
          wants_largest = attributes.get<bool>("largest")](KernelContext& context) {
    top_k(context, axis, wants_largest);
  };
}

void top_k_gradient(GradientContext& node) {
  const Attributes axis{{"axis", node.attributes().get<std::int64_t>("axis")}};
  const Term zeros = zeros_like({node, node.input(0)});
  node.give(0, zeros.apply("ScatterElements", {node.result(1), node.gradient()}, axis));
}

}  // namespace

void add_top_k_op(OpRegistry& registry) {
  registry.add({
      .name = "TopK",
      .summary = "The k largest or smallest elements along an axis, in order, and their indices.",
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {operand("k"), defaulted("axis", std::int64_t{-1}), defaulted("largest", true),
                     defaulted("sorted", true)},
      .dtype_rule = [](const Inference& node) { return DTypes{node.inputs[0].dtype, DType::i64}; },
      .shape_rule = top_k_shape,
      .cost =
          [](const Inference& node, std::span<const TensorType> results) {
            return static_cast<double>(2 * node.inputs[0].shape.count() +
                                       50 * results[0].shape.count());
          },
      .gradient = top_k_gradient,
      .sharding = shard_around_axis,
      .kernels = kernels_everywhere(number_dtypes(), top_k_kernel),
  });
}

}  // namespace rondo::ops
