// Ops that reduce a tensor along some of its axes.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/fail.hpp"
#include "ops/convert.hpp"
#include "ops/derivative.hpp"
#include "ops/families.hpp"
#include "ops/fold.hpp"
#include "ops/gpu_fold.hpp"
#include "ops/indexing/scan.hpp"
#include "ops/launch.hpp"
#include "ops/sharding/rules.hpp"
#include "ops/strided.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

enum class Reduction { sum, mean, max, min, product };
// The reductions, as AllReduce names them.
constexpr std::array reduction_names{"sum", "mean", "max", "min", "prod"};

AxisSet reduced_axes(std::span<const std::int64_t> axes, bool none_is_none, const Shape& shape) {
  AxisSet reduced;
  if (axes.empty() && !none_is_none) return reduced.set();
  for (const std::int64_t given : axes) {
    const std::size_t axis = checked_axis(given, shape);
    if (reduced[axis]) refuse("attribute \"axes\" names axis {} twice", axis);
    reduced.set(axis);
  }
  return reduced;
}

bool keeps_all_without_axes(const Attributes& attributes) {
  const auto* flag = attributes.find<bool>("noop_with_empty_axes");
  return flag != nullptr && *flag;
}

Shape reduced_shape(const Inference& node, AxisSet reduced) {
  const Shape& input = node.inputs[0].shape;
  const bool keeps_axes = node.attributes.get<bool>("keepdims");
  Shape shape;
  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis] || keeps_axes) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return shape;
}

void reduce_shape(const Inference& node, std::span<TensorType> results) {
  results[0].shape = reduced_shape(
      node, reduced_axes(node.attributes.get<Integers>("axes"),
                         keeps_all_without_axes(node.attributes), node.inputs[0].shape));
}

template <class T>
T reduction_of_nothing(Reduction reduction) {
  using Plain = std::conditional_t<std::is_class_v<T>, float, T>;
  using Limits = std::numeric_limits<Plain>;
  if (reduction == Reduction::sum) return T(Plain{});
  if (reduction == Reduction::product) return T(Plain{1});
  if constexpr (Limits::has_infinity) {
    if (reduction == Reduction::mean) return T(Limits::quiet_NaN());
    return T(reduction == Reduction::max ? -Limits::infinity() : Limits::infinity());
  } else {
    return reduction == Reduction::max ? Limits::lowest() : Limits::max();
  }
}

void reduce_nothing(KernelContext& context, const TensorType& input, Reduction reduction) {
  Tensor& result = context.allocate_result(0);
  if (reduction == Reduction::mean && is_integer(result.dtype()) && result.count() > 0) {
    refuse("the mean of {} over an empty axis divides by zero; use Cast to a float to get NaN",
           to_string(input));
  }
  visit_dtype(result.dtype(), [&]<class T>(std::type_identity<T>) {
    const T value = reduction_of_nothing<T>(reduction);
    if (is_on_gpu(context)) return launch_fill(context, Tensor::scalar(value), result);
    std::fill_n(mutable_data_of<T>(result), result.count(), value);
  });
}

// The sums are exact in 128 bits, so the mean is right even where the dtype's own sum would wrap.
void integer_mean(KernelContext& context, const Tensor& input, AxisSet reduced) {
  const Strides dense = strides_of(input.shape());
  Shape shape;
  Strides strides{};
  for (const bool wanted : {false, true}) {
    for (std::size_t axis = 0; axis < input.shape().rank(); ++axis) {
      if (reduced[axis] != wanted) continue;
      strides[shape.rank()] = dense[axis];
      shape.push_back(input.shape()[axis]);
    }
  }
  const Tensor rows = strided_part(context, input, 0, shape, strides);
  Tensor& result = context.allocate_result(0);
  const std::int64_t terms = input.count() / result.count();
  const auto average_rows = [&](std::int64_t begin, std::int64_t end) {
    visit_dtype(result.dtype(), [&]<class T>(std::type_identity<T>) {
      if constexpr (is_integer(dtype_of<T>)) {
        for (std::int64_t row = begin; row < end; ++row) {
          __int128 sum = 0;
          for (const T term : std::span(data_of<T>(rows) + row * terms, terms)) sum += term;
          mutable_data_of<T>(result)[row] = static_cast<T>(sum / terms);
        }
      }
    });
  };
  context.shard(result.count(), 5 + 0.5 * static_cast<double>(terms), average_rows);
}

// In f64, which unlike f32 holds every count exactly.
template <class T>
Tensor divided(KernelContext& context, const Tensor& values, double divisor) {
  Tensor quotients = context.allocate(values.dtype(), values.shape());
  const T* const in = data_of<T>(values);
  T* const out = mutable_data_of<T>(quotients);
  context.shard(values.count(), 0.6, [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      out[index] = static_cast<T>(in[index] / divisor);
    }
  });
  return quotients;
}

// T is the accumulator's type.
template <class T>
Tensor float_mean(KernelContext& context, const LazyTensor& input, AxisSet reduced) {
  Tensor sums = fold_axes(context, input, reduced, Arithmetic::add);
  const std::int64_t count = input.type.shape.count() / sums.count();
  if (count == 1) return sums;
  const auto terms = static_cast<double>(count);
  Tensor means = divided<T>(context, sums, terms);
  const auto is_finite = [](T value) { return std::isfinite(value); };
  if (std::ranges::all_of(means.elements<T>(), is_finite)) return means;

  // A sum may overflow where its mean does not. Scaling by a power of two rounds nothing large.
  const double scale = std::ldexp(2.0, std::ilogb(terms));
  const Tensor scaled =
      divided<T>(context, converted(context, input.whole(context), dtype_of<T>), scale);
  const Tensor again =
      divided<T>(context, fold_axes(context, scaled, reduced, Arithmetic::add), terms / scale);
  std::ranges::transform(means.elements<T>(), again.elements<T>(), mutable_data_of<T>(means),
                         [&](T first, T second) { return is_finite(first) ? first : second; });
  return means;
}

work::Statistic statistic_of(Reduction reduction) {
  using enum work::Statistic;
  constexpr std::array by_reduction{sum, mean, max, min};
  return by_reduction[static_cast<std::size_t>(reduction)];
}

void reduce(KernelContext& context, const LazyTensor& input, Reduction reduction, AxisSet reduced) {
  if (input.type.shape.count() == 0) return reduce_nothing(context, input.type, reduction);
  if (reduction == Reduction::product)
    return set_converted_result(context, 0, product_along(context, input.whole(context), reduced));
  if (is_on_gpu(context)) return launch_fold(context, statistic_of(reduction), reduced);
  if (reduction == Reduction::mean) {
    if (is_integer(input.type.dtype)) return integer_mean(context, input.whole(context), reduced);
    const auto mean = input.type.dtype == DType::f64 ? float_mean<double> : float_mean<float>;
    return set_converted_result(context, 0, mean(context, input, reduced));
  }
  const Arithmetic operation = reduction == Reduction::max   ? Arithmetic::max
                               : reduction == Reduction::min ? Arithmetic::min
                                                             : Arithmetic::add;
  set_converted_result(context, 0, fold_axes(context, input, reduced, operation));
}

void reduce_gradient(GradientContext& node, Reduction reduction) {
  const auto& axes = node.attributes().get<Integers>("axes");
  if (axes.empty() && keeps_all_without_axes(node.attributes())) return pass_gradient_on(node);
  // So that it broadcasts to the input, as the scalar that no axes give does anyway.
  const auto with_all_axes = [&](const ValueRef& reduced) {
    const Term term(node, reduced);
    const bool has_them = axes.empty() || node.attributes().get<bool>("keepdims");
    return has_them ? term : term.apply("Unsqueeze", {}, {{"axes", axes}});
  };
  const Term x(node, node.input(0));
  const Term y(node, node.result(0));
  const Term g = with_all_axes(node.gradient());
  if (reduction == Reduction::sum) return node.give(0, g.apply("ExpandLike", {x}));
  if (reduction == Reduction::product) {
    const auto along_axes = [&](const char* op) {
      return [&axes, op](const Term& term) { return term.apply(op, {}, {{"axes", axes}}); };
    };
    return node.give(0,
                     g * product_of_others(x, along_axes("ReduceProd"), along_axes("ReduceSum")));
  }

  // Counts are kept in f64, which unlike f32 holds each exactly.
  const auto in_f64 = [](const Term& term) { return term.apply("Cast", {}, {{"to", DType::f64}}); };
  const auto shared_among = [&](const Term& count) { return (in_f64(g) / count).cast_like(g); };
  if (reduction == Reduction::mean) {
    const Term count = in_f64(x.apply("Size")) / in_f64(y.apply("Size"));
    return node.give(0, shared_among(count).apply("ExpandLike", {x}));
  }
  // Elements that tie share equally.
  const Term extreme = with_all_axes(y);
  const Term wins = x.apply("Equal", {extreme});
  const Term count = in_f64(wins).apply("ReduceSum", {}, {{"axes", axes}});
  node.give(0, share_among_winners(wins, shared_among(count), g, extreme));
}

OpDefinition reduction_op(std::string name, std::string summary, Reduction reduction,
                          const DTypes& dtypes) {
  const auto make_lazy = [reduction](const Attributes& attributes) {
    return [reduction, axes = attributes.get<Integers>("axes"),
            none_is_none = keeps_all_without_axes(attributes)](KernelContext& context,
                                                               const LazyTensor& input) {
      reduce(context, input, reduction, reduced_axes(axes, none_is_none, input.type.shape));
    };
  };
  const auto make = [make_lazy](const Attributes& attributes) -> Kernel {
    return
        [lazy = make_lazy(attributes)](KernelContext& context) { lazy(context, context.input(0)); };
  };
  OpDefinition op{
      .name = std::move(name),
      .summary = std::move(summary),
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {defaulted("axes", Integers{}), defaulted("keepdims", true)},
      .shape_rule = reduce_shape,
      .gradient = [reduction](GradientContext& node) { reduce_gradient(node, reduction); },
      .sharding = reduction_sharding(reduction_names.at(static_cast<std::size_t>(reduction))),
      .kernels = kernels_everywhere(dtypes, make),
      .hooks = with_hooks({.reduction = make_lazy})};
  if (reduction == Reduction::mean) op.may_fail = for_integers;
  // Up to opset 17, ONNX gives this attribute to ReduceSum alone.
  if (reduction == Reduction::sum) {
    op.attributes.push_back(defaulted("noop_with_empty_axes", false));
  }
  return op;
}

void argmax_shape(const Inference& node, std::span<TensorType> results) {
  const Shape& input = node.inputs[0].shape;
  const std::size_t axis = checked_axis(node.attributes.get<std::int64_t>("axis"), input);
  if (input[axis] == 0) {
    refuse("axis {} of {} is empty, so it has no greatest element", axis,
           to_string(node.inputs[0]));
  }
  results[0].shape = reduced_shape(node, AxisSet().set(axis));
}

// Finds where each line holds its maximum. If that is NaN, any NaN is a match.
template <class T>
void locate(KernelContext& context, const Tensor& values, const Tensor& maxima, AroundAxis parts,
            bool wants_last) {
  auto* const out = mutable_data_of<std::int64_t>(context.allocate_result(0));
  const double cost = 5 + 0.3 * static_cast<double>(parts.extent);
  context.shard(parts.outer * parts.inner, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t line = begin; line < end; ++line) {
      const T* const first =
          data_of<T>(values) + line / parts.inner * parts.extent * parts.inner + line % parts.inner;
      const T maximum = data_of<T>(maxima)[line];
      const auto matches = [maximum](T value) { return value == maximum || std::isnan(value); };
      std::int64_t place = wants_last ? parts.extent - 1 : 0;
      while (!matches(first[place * parts.inner])) place += wants_last ? -1 : 1;
      out[line] = place;
    }
  });
}

void argmax(KernelContext& context, std::int64_t axis, bool wants_last) {
  const Tensor& input = context.input(0);
  const std::size_t reduced = checked_axis(axis, input.shape());
  if (is_on_gpu(context)) {
    if (input.count() == 0) return set_converted_result(context, 0, input);
    using enum work::Statistic;
    return launch_fold(context, wants_last ? last_greatest : first_greatest,
                       AxisSet().set(reduced));
  }
  const AroundAxis parts = around_axis(input.shape(), reduced);
  const Tensor values = converted(context, input, accumulator_of(input.dtype()));
  const Tensor maxima = fold_axis(context, values, parts, Arithmetic::max, values.dtype());
  if (values.dtype() == DType::f32)
    return locate<float>(context, values, maxima, parts, wants_last);
  if (values.dtype() == DType::f64)
    return locate<double>(context, values, maxima, parts, wants_last);
  // Equality does not depend on the sign.
  switch (size_of(values.dtype())) {
    case 1:
      return locate<std::uint8_t>(context, values, maxima, parts, wants_last);
    case 2:
      return locate<std::uint16_t>(context, values, maxima, parts, wants_last);
    case 4:
      return locate<std::uint32_t>(context, values, maxima, parts, wants_last);
    default:
      return locate<std::uint64_t>(context, values, maxima, parts, wants_last);
  }
}

Kernel argmax_kernel(const Attributes& attributes) {
  return [axis = attributes.get<std::int64_t>("axis"),
          wants_last = attributes.get<bool>("select_last_index")](KernelContext& context) {
    argmax(context, axis, wants_last);
  };
}

}  // namespace

void add_reduce_ops(OpRegistry& registry) {
  registry.add(reduction_op("ReduceSum", "The sum along the axes, or along all.", Reduction::sum,
                            number_dtypes()));
  registry.add(reduction_op("ReduceMean", "The mean along the axes, or along all.", Reduction::mean,
                            number_dtypes()));
  registry.add(reduction_op("ReduceMax", "The greatest element along the axes, or along all.",
                            Reduction::max, every_dtype()));
  registry.add(reduction_op("ReduceMin", "The least element along the axes, or along all.",
                            Reduction::min, every_dtype()));
  registry.add(reduction_op("ReduceProd", "The product along the axes, or along all.",
                            Reduction::product, number_dtypes()));
  registry.add({
      .name = "ArgMax",
      .summary = "The index of the greatest element along an axis.",
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {defaulted("axis", std::int64_t{0}), defaulted("keepdims", true),
                     defaulted("select_last_index", false)},
      .dtype_rule = [](const Inference&) { return DTypes{DType::i64}; },
      .shape_rule = argmax_shape,
      .sharding = shard_argmax,
      .kernels = kernels_everywhere(every_dtype(), argmax_kernel),
      .kernel_dtype_input = 0,
  });
}

}  // namespace rondo::ops
