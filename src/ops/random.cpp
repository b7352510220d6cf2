// Random tensors. An element is a hash of the seed, the node's stream and its own index, so there
// is no generator to keep or to share, and the split over threads makes no difference.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "op/vector/loops.hpp"
#include "ops/families.hpp"
#include "ops/launch.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

// The values that a float dtype holds.
class Grid {
 public:
  explicit Grid(DType dtype) {
    if (!is_float(dtype)) {
      refuse("random values are floats, not {}; draw f32 and use Cast", name_of(dtype));
    }
    constexpr std::array fraction_bits{10, 7, 23, 52};
    constexpr std::array highest_exponents{15, 127, 127, 1023};
    fraction_bits_ = fraction_bits[static_cast<std::size_t>(dtype)];
    highest_exponent_ = highest_exponents[static_cast<std::size_t>(dtype)];
  }

  [[nodiscard]] double highest() const {
    return std::ldexp(2 - std::ldexp(1.0, -fraction_bits_), highest_exponent_);
  }

  [[nodiscard]] double first_at_least(double value) const {
    if (value == 0) return 0;
    const int spacing = std::max(std::ilogb(value), 1 - highest_exponent_) - fraction_bits_;
    const double steps = std::ceil(std::ldexp(value, -spacing));
    return std::ldexp(steps, spacing);
  }

  [[nodiscard]] double last_below(double value) const {
    return 0 - first_at_least(-std::nextafter(value, -std::numeric_limits<double>::infinity()));
  }

 private:
  int fraction_bits_;
  int highest_exponent_;
};

double number_in_range(const Attributes& attributes, std::string_view name) {
  const DType dtype = attributes.get<DType>("dtype");
  const double highest = Grid(dtype).highest();
  const double value = attributes.get<double>(name);
  if (std::isnan(value) || std::abs(value) > highest) {
    refuse("attribute \"{}\" is {}; for {} it must be from {} to {}", name, value, name_of(dtype),
           -highest, highest);
  }
  return value;
}

// A distribution checks a node's attributes, and makes its formula from them.
struct Uniform {
  static constexpr double nanoseconds_each = 3;

  static work::Uniform formula(const Attributes& attributes) {
    const DType dtype = attributes.get<DType>("dtype");
    const double low = number_in_range(attributes, "low");
    const double high = number_in_range(attributes, "high");
    if (low >= high) refuse("low is {} and high is {}; make low the lesser", low, high);
    const double first = Grid(dtype).first_at_least(low);
    const double last = Grid(dtype).last_below(high);
    if (first > last) {
      refuse("no {} is at least {} and below {}; widen the range, or use a finer dtype",
             name_of(dtype), low, high);
    }
    return {low, high, first, last};
  }
};

struct Normal {
  static constexpr double nanoseconds_each = 25;

  static work::Normal formula(const Attributes& attributes) {
    const double mean = number_in_range(attributes, "mean");
    const double scale = number_in_range(attributes, "scale");
    if (scale < 0) refuse("scale is {}; a standard deviation must be at least 0", scale);
    return {mean, scale};
  }
};

template <class Distribution>
Kernel random_kernel(const Attributes& attributes) {
  return [unkeyed = Distribution::formula(attributes),
          seed = static_cast<std::uint64_t>(attributes.get<std::int64_t>("seed")),
          round = cast_loop(DType::f64, attributes.get<DType>("dtype"))](KernelContext& context) {
    auto formula = unkeyed;
    formula.key = mix(seed, context.random_stream());
    Tensor& result = context.allocate_result(0);
    if (is_on_gpu(context)) return launch_formula(context, formula, result);
    const auto draw = [&](std::int64_t begin, std::int64_t end) {
      std::array<double, 256> values;
      for (; begin < end; begin += std::ssize(values)) {
        const std::int64_t length = std::min<std::int64_t>(end - begin, std::ssize(values));
        for (std::int64_t index = 0; index < length; ++index) {
          values[index] = formula(begin + index);
        }
        round(reinterpret_cast<const std::byte*>(values.data()),
              result.mutable_data() + begin * width_of(result.dtype()), length);
      }
    };
    context.shard(result.count(), Distribution::nanoseconds_each, draw);
  };
}

void shape_from_attribute(const Inference& node, std::span<TensorType> results) {
  const Shape shape(std::span<const std::int64_t>(node.attributes.get<Integers>("shape")));
  for (const std::int64_t extent : shape) {
    if (extent < 0)
      refuse("attribute \"shape\" has the extent {}; each must be at least 0", extent);
  }
  results[0].shape = shape;
}

template <class Distribution>
OpDefinition random_op(std::string_view name, std::string_view summary, std::string zero_by_default,
                       std::string one_by_default) {
  return {.name = std::string(name),
          .summary = std::string(summary),
          .attributes = {defaulted("dtype", DType::f32), required("shape", AttributeKind::integers),
                         defaulted(std::move(zero_by_default), 0.0),
                         defaulted(std::move(one_by_default), 1.0),
                         with_role(defaulted("seed", std::int64_t{0}), AttributeRole::seed)},
          .dtype_rule =
              [](const Inference& node) {
                Distribution::formula(node.attributes);
                return dtype_from_attribute(node);
              },
          .shape_rule = shape_from_attribute,
          .cost =
              [](const Inference&, std::span<const TensorType> results) {
                return Distribution::nanoseconds_each *
                       static_cast<double>(results[0].shape.count());
              },
          .kernels = kernels_everywhere(float_dtypes(), random_kernel<Distribution>),
          .rank_use = RankUse::used};
}

// The op that draws as `op` does, but takes its shape from an input.
OpDefinition shaped_like_input(OpDefinition op) {
  op.summary = fmt::format("Draws as {} does, in the shape of its input.", op.name);
  op.name += "Like";
  std::erase_if(op.attributes,
                [](const AttributeSchema& schema) { return schema.name == "shape"; });
  op.min_inputs = op.max_inputs = 1;
  op.value_inputs = 0;
  op.stops_gradient = true;
  op.shape_rule = nullptr;
  return op;
}

}  // namespace

void add_random_ops(OpRegistry& registry) {
  const OpDefinition uniform = random_op<Uniform>(
      "RandomUniform",
      "Draws values evenly from `low` up to but not including `high`, fixed by `seed`, the node's "
      "name, the rank and the step.",
      "low", "high");
  const OpDefinition normal = random_op<Normal>(
      "RandomNormal",
      "Draws normally distributed values of that `mean` and of the standard deviation `scale`, "
      "fixed by `seed`, the node's name, the rank and the step.",
      "mean", "scale");
  for (const OpDefinition& op : {uniform, normal}) {
    registry.add(op);
    registry.add(shaped_like_input(op));
  }
}

}  // namespace rondo::ops
