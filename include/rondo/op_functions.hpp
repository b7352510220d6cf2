// Ops as eager calls. `rondo ops --header` generates this file from their schemas: do not edit it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "rondo/operand.hpp"

// clang-format off
namespace rondo {

/// Gives |x|; the lowest signed integer wraps to itself.
inline Value abs(const Value& x, const Site& site = {}) {
  return detail::first_result("Abs", {x}, {}, site);
}

/// Gives the angle whose cosine is x, or NaN outside -1 to 1.
inline Value acos(const Value& x, const Site& site = {}) {
  return detail::first_result("Acos", {x}, {}, site);
}

/// Gives the inverse of Cosh, or NaN below 1.
inline Value acosh(const Value& x, const Site& site = {}) {
  return detail::first_result("Acosh", {x}, {}, site);
}

/// Gives a + b, broadcasting; integers wrap.
inline Value add(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Add", {detail::value_of(a, b, "Add", site),
                              detail::value_of(b, a, "Add", site)}, {}, site);
}

/// Gives every member all the inputs, joined along axis 0 in rank order.
inline Value all_gather(const Value& x, const Site& site = {}) {
  return detail::first_result("AllGather", {x}, {}, site);
}

/// Gives each member its part of every input, joined along axis 0, and their lengths.
inline Values all_to_all(const Value& x, const std::optional<Value>& lengths = {},
                         const Site& site = {}) {
  Values inputs = {x};
  if (lengths) inputs.push_back(*lengths);
  return call_op("AllToAll", std::move(inputs), {}, site);
}

/// Gives whether both bools are true, broadcasting.
inline Value logical_and(const Value& a, const Value& b, const Site& site = {}) {
  return detail::first_result("And", {a, b}, {}, site);
}

/// The index of the greatest element along an axis.
inline Value arg_max(const Value& x, std::int64_t axis = 0, bool keepdims = true,
                     const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  attributes.set("keepdims", keepdims);
  return detail::first_result("ArgMax", {x}, std::move(attributes), site);
}

/// Gives the angle whose sine is x, or NaN outside -1 to 1.
inline Value asin(const Value& x, const Site& site = {}) {
  return detail::first_result("Asin", {x}, {}, site);
}

/// Gives the inverse of Sinh.
inline Value asinh(const Value& x, const Site& site = {}) {
  return detail::first_result("Asinh", {x}, {}, site);
}

/// Passes its bool input on, or fails with `failed_precondition` and `message` if an element is
/// false.
inline Value assert_true(const Value& x, std::string message = "the assertion does not hold",
                         const Site& site = {}) {
  Attributes attributes;
  attributes.set("message", std::move(message));
  return detail::first_result("Assert", {x}, std::move(attributes), site);
}

/// Adds its input, of the same shape, to the variable and gives the new value.
inline Value assign_add(const Variable& variable, const Value& x, const Site& site = {}) {
  Attributes attributes;
  attributes.set("variable", variable);
  return detail::first_result("AssignAdd", {x}, std::move(attributes), site);
}

/// Writes its input over the block of the variable that begins at starts, and gives that input.
inline Value assign_slice(const Variable& variable, const Value& x, Integers starts,
                          Integers axes = {}, const Site& site = {}) {
  Attributes attributes;
  attributes.set("variable", variable);
  attributes.set("starts", std::move(starts));
  if (!axes.empty()) attributes.set("axes", std::move(axes));
  return detail::first_result("AssignSlice", {x}, std::move(attributes), site);
}

/// Subtracts its input, of the same shape, from the variable and gives the new value.
inline Value assign_sub(const Variable& variable, const Value& x, const Site& site = {}) {
  Attributes attributes;
  attributes.set("variable", variable);
  return detail::first_result("AssignSub", {x}, std::move(attributes), site);
}

/// Gives the angle whose tangent is x.
inline Value atan(const Value& x, const Site& site = {}) {
  return detail::first_result("Atan", {x}, {}, site);
}

/// Gives the inverse of Tanh, or NaN outside -1 to 1.
inline Value atanh(const Value& x, const Site& site = {}) {
  return detail::first_result("Atanh", {x}, {}, site);
}

/// Gives softmax(scale * queries * keys' + mask) * values, for each head.
inline Value attention(const Value& a, const Value& b, const Value& c,
                       const std::optional<Value>& d = {}, bool is_causal = false,
                       const std::optional<double>& scale = {}, double softcap = 0.0,
                       const Site& site = {}) {
  Values inputs = {a, b, c};
  if (d) inputs.push_back(*d);
  Attributes attributes;
  attributes.set("is_causal", is_causal);
  if (scale) attributes.set("scale", *scale);
  attributes.set("softcap", softcap);
  return detail::first_result("Attention", std::move(inputs), std::move(attributes), site);
}

/// The mean of each window.
inline Value average_pool(const Value& x, Integers kernel_shape, Integers strides = {},
                          Integers pads = {}, Integers dilations = {},
                          std::string auto_pad = "NOTSET", bool ceil_mode = false,
                          bool count_include_pad = false, const Site& site = {}) {
  Attributes attributes;
  attributes.set("kernel_shape", std::move(kernel_shape));
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("ceil_mode", ceil_mode);
  attributes.set("count_include_pad", count_include_pad);
  return detail::first_result("AveragePool", {x}, std::move(attributes), site);
}

/// Spreads the first input over the windows of AveragePool, in the second's shape.
inline Value average_pool_grad(const Value& a, const Value& b, Integers kernel_shape,
                               Integers strides = {}, Integers pads = {}, Integers dilations = {},
                               std::string auto_pad = "NOTSET", bool ceil_mode = false,
                               bool count_include_pad = false, const Site& site = {}) {
  Attributes attributes;
  attributes.set("kernel_shape", std::move(kernel_shape));
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("ceil_mode", ceil_mode);
  attributes.set("count_include_pad", count_include_pad);
  return detail::first_result("AveragePoolGrad", {a, b}, std::move(attributes), site);
}

/// Gives each member its own input, once all have arrived.
inline Value barrier(const Value& x, const Site& site = {}) {
  return detail::first_result("Barrier", {x}, {}, site);
}

/// From x, scale, bias, mean and variance, gives (x - mean) / sqrt(variance + epsilon) * scale +
/// bias, for each channel.
inline Value batch_normalization(const Value& a, const Value& b, const Value& c, const Value& d,
                                 const Value& e, double epsilon = 1e-05, double momentum = 0.9,
                                 bool training_mode = false, const Site& site = {}) {
  Attributes attributes;
  attributes.set("epsilon", epsilon);
  attributes.set("momentum", momentum);
  attributes.set("training_mode", training_mode);
  return detail::first_result("BatchNormalization", {a, b, c, d, e}, std::move(attributes), site);
}

/// Moves the bits of the unsigned integer a by b places to the LEFT or the RIGHT, broadcasting.
inline Value bit_shift(const Operand& a, const Operand& b, std::string direction,
                       const Site& site = {}) {
  Attributes attributes;
  attributes.set("direction", std::move(direction));
  return detail::first_result("BitShift", {detail::value_of(a, b, "BitShift", site),
                              detail::value_of(b, a, "BitShift", site)}, std::move(attributes),
                              site);
}

/// Gives every member the input of the member whose rank is root.
inline Value broadcast(const Value& x, std::int64_t root = 0, const Site& site = {}) {
  Attributes attributes;
  attributes.set("root", root);
  return detail::first_result("Broadcast", {x}, std::move(attributes), site);
}

/// Converts to the dtype `to`: to a float it rounds to nearest, between integers it wraps, from a
/// float to an integer it cuts toward zero and holds to the range (NaN gives 0), and to bool it
/// tests for other than zero.
inline Value cast(const Value& x, DType to, const Site& site = {}) {
  Attributes attributes;
  attributes.set("to", to);
  return detail::first_result("Cast", {x}, std::move(attributes), site);
}

/// Gives the least whole number that is at least x; its gradient is zero.
inline Value ceil(const Value& x, const Site& site = {}) {
  return detail::first_result("Ceil", {x}, {}, site);
}

/// Slides the filters w [M,C/group,...] over the pictures x [N,C,...], and adds the bias [M].
inline Value conv(const Value& x, const Value& weights, const std::optional<Value>& bias = {},
                  Integers strides = {}, Integers pads = {}, Integers dilations = {},
                  std::string auto_pad = "NOTSET", std::int64_t group = 1,
                  Integers kernel_shape = {}, const Site& site = {}) {
  Values inputs = {x, weights};
  if (bias) inputs.push_back(*bias);
  Attributes attributes;
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("group", group);
  if (!kernel_shape.empty()) attributes.set("kernel_shape", std::move(kernel_shape));
  return detail::first_result("Conv", std::move(inputs), std::move(attributes), site);
}

/// From the gradient of a Conv, w and x's shape, that by x.
inline Value conv_grad(const Value& a, const Value& b, const Value& c, Integers strides = {},
                       Integers pads = {}, Integers dilations = {}, std::string auto_pad = "NOTSET",
                       std::int64_t group = 1, Integers kernel_shape = {}, const Site& site = {}) {
  Attributes attributes;
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("group", group);
  if (!kernel_shape.empty()) attributes.set("kernel_shape", std::move(kernel_shape));
  return detail::first_result("ConvGrad", {a, b, c}, std::move(attributes), site);
}

/// Spreads each pixel of x [N,C,...] through the filters w [C,M/group,...], and adds the bias [M].
inline Value conv_transpose(const Value& x, const Value& weights,
                            const std::optional<Value>& bias = {}, Integers strides = {},
                            Integers pads = {}, Integers dilations = {},
                            std::string auto_pad = "NOTSET", std::int64_t group = 1,
                            Integers kernel_shape = {}, Integers output_padding = {},
                            Integers output_shape = {}, const Site& site = {}) {
  Values inputs = {x, weights};
  if (bias) inputs.push_back(*bias);
  Attributes attributes;
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("group", group);
  if (!kernel_shape.empty()) attributes.set("kernel_shape", std::move(kernel_shape));
  if (!output_padding.empty()) attributes.set("output_padding", std::move(output_padding));
  if (!output_shape.empty()) attributes.set("output_shape", std::move(output_shape));
  return detail::first_result("ConvTranspose", std::move(inputs), std::move(attributes), site);
}

/// From the gradient of a ConvTranspose, w and x's shape, that by x.
inline Value conv_transpose_grad(const Value& a, const Value& b, const Value& c,
                                 Integers strides = {}, Integers pads = {}, Integers dilations = {},
                                 std::string auto_pad = "NOTSET", std::int64_t group = 1,
                                 Integers kernel_shape = {}, Integers output_padding = {},
                                 Integers output_shape = {}, const Site& site = {}) {
  Attributes attributes;
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("group", group);
  if (!kernel_shape.empty()) attributes.set("kernel_shape", std::move(kernel_shape));
  if (!output_padding.empty()) attributes.set("output_padding", std::move(output_padding));
  if (!output_shape.empty()) attributes.set("output_shape", std::move(output_shape));
  return detail::first_result("ConvTransposeGrad", {a, b, c}, std::move(attributes), site);
}

/// From the gradient of a ConvTranspose, x and w's shape, that by w.
inline Value conv_transpose_weight_grad(const Value& a, const Value& b, const Value& c,
                                        Integers strides = {}, Integers pads = {},
                                        Integers dilations = {}, std::string auto_pad = "NOTSET",
                                        std::int64_t group = 1, Integers kernel_shape = {},
                                        Integers output_padding = {}, Integers output_shape = {},
                                        const Site& site = {}) {
  Attributes attributes;
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("group", group);
  if (!kernel_shape.empty()) attributes.set("kernel_shape", std::move(kernel_shape));
  if (!output_padding.empty()) attributes.set("output_padding", std::move(output_padding));
  if (!output_shape.empty()) attributes.set("output_shape", std::move(output_shape));
  return detail::first_result("ConvTransposeWeightGrad", {a, b, c}, std::move(attributes), site);
}

/// From the gradient of a Conv, x and w's shape, that by w.
inline Value conv_weight_grad(const Value& a, const Value& b, const Value& c, Integers strides = {},
                              Integers pads = {}, Integers dilations = {},
                              std::string auto_pad = "NOTSET", std::int64_t group = 1,
                              Integers kernel_shape = {}, const Site& site = {}) {
  Attributes attributes;
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("group", group);
  if (!kernel_shape.empty()) attributes.set("kernel_shape", std::move(kernel_shape));
  return detail::first_result("ConvWeightGrad", {a, b, c}, std::move(attributes), site);
}

/// Gives the cosine of x radians.
inline Value cos(const Value& x, const Site& site = {}) {
  return detail::first_result("Cos", {x}, {}, site);
}

/// Gives the hyperbolic cosine.
inline Value cosh(const Value& x, const Site& site = {}) {
  return detail::first_result("Cosh", {x}, {}, site);
}

/// The running sums along an axis, from its end with `reverse`; with `exclusive` each leaves its
/// own element out.
inline Value cum_sum(const Value& x, Integers axis, bool exclusive = false, bool reverse = false,
                     const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", std::move(axis));
  attributes.set("exclusive", exclusive);
  attributes.set("reverse", reverse);
  return detail::first_result("CumSum", {x}, std::move(attributes), site);
}

/// Gives the floats that the codes and scales from Quantize stand for.
inline Value dequantize(const Value& a, const Value& b, DType to = DType::f32,
                        const Site& site = {}) {
  Attributes attributes;
  attributes.set("to", to);
  return detail::first_result("Dequantize", {a, b}, std::move(attributes), site);
}

/// Gives a / b, broadcasting; integers divide toward zero, and refuse a zero divisor.
inline Value div(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Div", {detail::value_of(a, b, "Div", site),
                              detail::value_of(b, a, "Div", site)}, {}, site);
}

/// Gives a / b, broadcasting, but 0 where a is 0, even if b is 0 or NaN.
inline Value div_grad(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("DivGrad", {detail::value_of(a, b, "DivGrad", site),
                              detail::value_of(b, a, "DivGrad", site)}, {}, site);
}

/// In `training_mode`, zeroes each element with the chance `ratio` and scales up the others; the
/// second result is true for those that it keeps.
inline Values dropout(const Value& x, double ratio = 0.5, bool training_mode = false,
                      std::int64_t seed = 0, const Site& site = {}) {
  Attributes attributes;
  attributes.set("ratio", ratio);
  attributes.set("training_mode", training_mode);
  attributes.set("seed", seed);
  return call_op("Dropout", {x}, std::move(attributes), site);
}

/// Gives a == b as bool, broadcasting; NaN equals nothing.
inline Value equal(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Equal", {detail::value_of(a, b, "Equal", site),
                              detail::value_of(b, a, "Equal", site)}, {}, site);
}

/// Gives the error function.
inline Value erf(const Value& x, const Site& site = {}) {
  return detail::first_result("Erf", {x}, {}, site);
}

/// Gives e to the power x.
inline Value exp(const Value& x, const Site& site = {}) {
  return detail::first_result("Exp", {x}, {}, site);
}

/// The input broadcast with a shape.
inline Value expand(const Value& x, Integers shape, const Site& site = {}) {
  Attributes attributes;
  attributes.set("shape", std::move(shape));
  return detail::first_result("Expand", {x}, std::move(attributes), site);
}

/// The first input, broadcast to the shape of the second.
inline Value expand_like(const Value& x, const Value& like, const Site& site = {}) {
  return detail::first_result("ExpandLike", {x, like}, {}, site);
}

/// Gives the greatest whole number that is at most x; its gradient is zero.
inline Value floor(const Value& x, const Site& site = {}) {
  return detail::first_result("Floor", {x}, {}, site);
}

/// Gives the remainder of a / b with the sign of a, broadcasting.
inline Value fmod(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("FMod", {detail::value_of(a, b, "FMod", site),
                              detail::value_of(b, a, "FMod", site)}, {}, site);
}

/// The entries of the first input, along an axis, that the second one indexes.
inline Value gather(const Value& x, const Value& indices, std::int64_t axis = 0,
                    const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("Gather", {x, indices}, std::move(attributes), site);
}

/// For each index, the element of the first input that is at the index's own place, but at the
/// index along an axis.
inline Value gather_elements(const Value& x, const Value& indices, std::int64_t axis = 0,
                             const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("GatherElements", {x, indices}, std::move(attributes), site);
}

/// Zeros in the second input's shape, with the first added where the third indexes.
inline Value gather_grad(const Value& a, const Value& b, const Value& c, std::int64_t axis = 0,
                         const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("GatherGrad", {a, b, c}, std::move(attributes), site);
}

/// The slices of the first input that the tuples along the last axis of the second one index.
inline Value gather_nd(const Value& x, const Value& indices, std::int64_t batch_dims = 0,
                       const Site& site = {}) {
  Attributes attributes;
  attributes.set("batch_dims", batch_dims);
  return detail::first_result("GatherND", {x, indices}, std::move(attributes), site);
}

/// Gives GeluErf of x, or GeluTanh if `approximate` is tanh.
inline Value gelu(const Value& x, std::string approximate = "none", const Site& site = {}) {
  Attributes attributes;
  attributes.set("approximate", std::move(approximate));
  return detail::first_result("Gelu", {x}, std::move(attributes), site);
}

/// Gives x / 2 * (1 + erf(x / sqrt(2))).
inline Value gelu_erf(const Value& x, const Site& site = {}) {
  return detail::first_result("GeluErf", {x}, {}, site);
}

/// Gives x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))).
inline Value gelu_tanh(const Value& x, const Site& site = {}) {
  return detail::first_result("GeluTanh", {x}, {}, site);
}

/// Gives a > b as bool, broadcasting; false if either is NaN.
inline Value greater(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Greater", {detail::value_of(a, b, "Greater", site),
                              detail::value_of(b, a, "Greater", site)}, {}, site);
}

/// The number of ranks in the group.
inline Value group_size(Runtime& runtime, const Site& site = {}) {
  return detail::first_result(runtime, "GroupSize", {}, {}, site);
}

/// Gives its input, without a copy.
inline Value identity(const Value& x, const Site& site = {}) {
  return detail::first_result("Identity", {x}, {}, site);
}

/// Gives (x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from axis on.
inline Value layer_normalization(const Value& x, const Value& scale,
                                 const std::optional<Value>& bias = {}, std::int64_t axis = -1,
                                 double epsilon = 1e-05, const Site& site = {}) {
  Values inputs = {x, scale};
  if (bias) inputs.push_back(*bias);
  Attributes attributes;
  attributes.set("axis", axis);
  attributes.set("epsilon", epsilon);
  return detail::first_result("LayerNormalization", std::move(inputs), std::move(attributes), site);
}

/// Gives a < b as bool, broadcasting; false if either is NaN.
inline Value less(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Less", {detail::value_of(a, b, "Less", site),
                              detail::value_of(b, a, "Less", site)}, {}, site);
}

/// Gives x times the transposed weights, plus a bias; they may be narrower than x.
inline Value linear(const Value& a, const Value& b, const std::optional<Value>& c = {},
                    const Site& site = {}) {
  Values inputs = {a, b};
  if (c) inputs.push_back(*c);
  return detail::first_result("Linear", std::move(inputs), {}, site);
}

/// Gives the natural logarithm: -inf at zero, and NaN below it.
inline Value log(const Value& x, const Site& site = {}) {
  return detail::first_result("Log", {x}, {}, site);
}

/// The logarithm of Softmax, without its underflow.
inline Value log_softmax(const Value& x, std::int64_t axis = -1, const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("LogSoftmax", {x}, std::move(attributes), site);
}

/// The matrix product, with NumPy's rules for vectors and stacks of matrices.
inline Value matmul(const Value& a, const Value& b, const Site& site = {}) {
  return detail::first_result("MatMul", {a, b}, {}, site);
}

/// Gives the greater of a and b, broadcasting, or NaN if either is NaN.
inline Value maximum(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Max", {detail::value_of(a, b, "Max", site),
                              detail::value_of(b, a, "Max", site)}, {}, site);
}

/// The greatest element of each window, and with `indices` its place in the input.
inline Value max_pool(const Value& x, Integers kernel_shape, Integers strides = {},
                      Integers pads = {}, Integers dilations = {}, std::string auto_pad = "NOTSET",
                      bool ceil_mode = false, bool indices = false, bool storage_order = false,
                      const Site& site = {}) {
  Attributes attributes;
  attributes.set("kernel_shape", std::move(kernel_shape));
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("ceil_mode", ceil_mode);
  attributes.set("indices", indices);
  attributes.set("storage_order", storage_order);
  return detail::first_result("MaxPool", {x}, std::move(attributes), site);
}

/// Zeros in the second input's shape, with the first added where MaxPool finds maxima.
inline Value max_pool_grad(const Value& a, const Value& b, Integers kernel_shape,
                           Integers strides = {}, Integers pads = {}, Integers dilations = {},
                           std::string auto_pad = "NOTSET", bool ceil_mode = false,
                           bool indices = false, bool storage_order = false,
                           const Site& site = {}) {
  Attributes attributes;
  attributes.set("kernel_shape", std::move(kernel_shape));
  if (!strides.empty()) attributes.set("strides", std::move(strides));
  if (!pads.empty()) attributes.set("pads", std::move(pads));
  if (!dilations.empty()) attributes.set("dilations", std::move(dilations));
  attributes.set("auto_pad", std::move(auto_pad));
  attributes.set("ceil_mode", ceil_mode);
  attributes.set("indices", indices);
  attributes.set("storage_order", storage_order);
  return detail::first_result("MaxPoolGrad", {a, b}, std::move(attributes), site);
}

/// Gives the lesser of a and b, broadcasting, or NaN if either is NaN.
inline Value minimum(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Min", {detail::value_of(a, b, "Min", site),
                              detail::value_of(b, a, "Min", site)}, {}, site);
}

/// Gives the remainder of a / b, broadcasting, with the sign of b, or with `fmod` that of a;
/// integers refuse a zero divisor.
inline Value mod(const Operand& a, const Operand& b, bool fmod = false, const Site& site = {}) {
  Attributes attributes;
  attributes.set("fmod", fmod);
  return detail::first_result("Mod", {detail::value_of(a, b, "Mod", site),
                              detail::value_of(b, a, "Mod", site)}, std::move(attributes), site);
}

/// Gives a * b, broadcasting; integers wrap.
inline Value mul(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Mul", {detail::value_of(a, b, "Mul", site),
                              detail::value_of(b, a, "Mul", site)}, {}, site);
}

/// Gives a * b, broadcasting, but 0 where either is 0, even beside an infinity or a NaN.
inline Value mul_grad(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("MulGrad", {detail::value_of(a, b, "MulGrad", site),
                              detail::value_of(b, a, "MulGrad", site)}, {}, site);
}

/// Gives -x; integers wrap.
inline Value neg(const Value& x, const Site& site = {}) {
  return detail::first_result("Neg", {x}, {}, site);
}

/// The coordinates of the elements that are not zero, as columns in row-major order.
inline Value non_zero(const Value& x, const Site& site = {}) {
  return detail::first_result("NonZero", {x}, {}, site);
}

/// Gives the opposite of each bool.
inline Value logical_not(const Value& x, const Site& site = {}) {
  return detail::first_result("Not", {x}, {}, site);
}

/// Gives whether either bool is true, broadcasting.
inline Value logical_or(const Value& a, const Value& b, const Site& site = {}) {
  return detail::first_result("Or", {a, b}, {}, site);
}

/// The input with elements added at the ends of its axes, or cut off.
inline Value pad(const Value& x, Integers pads, std::string mode = "constant",
                 const std::optional<Tensor>& constant_value = {}, Integers axes = {},
                 const Site& site = {}) {
  Attributes attributes;
  attributes.set("pads", std::move(pads));
  attributes.set("mode", std::move(mode));
  if (constant_value) attributes.set("constant_value", *constant_value);
  if (!axes.empty()) attributes.set("axes", std::move(axes));
  return detail::first_result("Pad", {x}, std::move(attributes), site);
}

/// Zeros in the second input's shape, with the first added where Pad copies from.
inline Value pad_grad(const Value& a, const Value& b, Integers pads, std::string mode = "constant",
                      const std::optional<Tensor>& constant_value = {}, Integers axes = {},
                      const Site& site = {}) {
  Attributes attributes;
  attributes.set("pads", std::move(pads));
  attributes.set("mode", std::move(mode));
  if (constant_value) attributes.set("constant_value", *constant_value);
  if (!axes.empty()) attributes.set("axes", std::move(axes));
  return detail::first_result("PadGrad", {a, b}, std::move(attributes), site);
}

/// Gives a + b for inputs of one shape, split over the pool when they are large.
inline Value par_add(const Value& a, const Value& b, const Site& site = {}) {
  return detail::first_result("ParAdd", {a, b}, {}, site);
}

/// Gives a to the power b, broadcasting; integers wrap, cut a negative power toward zero, and
/// refuse a negative power of zero.
inline Value pow(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Pow", {detail::value_of(a, b, "Pow", site),
                              detail::value_of(b, a, "Pow", site)}, {}, site);
}

/// Gives codes of 8 or 4 bits, and an f16 scale for each 32 along the last axis.
inline Values quantize(const Value& x, std::int64_t bits = 8, const Site& site = {}) {
  Attributes attributes;
  attributes.set("bits", bits);
  return call_op("Quantize", {x}, std::move(attributes), site);
}

/// As Linear, with the codes and scales from Quantize in place of the weights.
inline Value quantized_linear(const Value& a, const Value& b, const Value& c,
                              const std::optional<Value>& d = {}, const Site& site = {}) {
  Values inputs = {a, b, c};
  if (d) inputs.push_back(*d);
  return detail::first_result("QuantizedLinear", std::move(inputs), {}, site);
}

/// Draws as RandomNormal does, in the shape of its input.
inline Value random_normal_like(const Value& x, DType dtype = DType::f32, double mean = 0.0,
                                double scale = 1.0, std::int64_t seed = 0, const Site& site = {}) {
  Attributes attributes;
  attributes.set("dtype", dtype);
  attributes.set("mean", mean);
  attributes.set("scale", scale);
  attributes.set("seed", seed);
  return detail::first_result("RandomNormalLike", {x}, std::move(attributes), site);
}

/// Draws as RandomUniform does, in the shape of its input.
inline Value random_uniform_like(const Value& x, DType dtype = DType::f32, double low = 0.0,
                                 double high = 1.0, std::int64_t seed = 0, const Site& site = {}) {
  Attributes attributes;
  attributes.set("dtype", dtype);
  attributes.set("low", low);
  attributes.set("high", high);
  attributes.set("seed", seed);
  return detail::first_result("RandomUniformLike", {x}, std::move(attributes), site);
}

/// The indices of one axis of the input, from 0.
inline Value range_like(const Value& x, std::int64_t axis = 0, const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("RangeLike", {x}, std::move(attributes), site);
}

/// Gives the variable's value, without a copy.
inline Value read(Runtime& runtime, const Variable& variable, const Site& site = {}) {
  Attributes attributes;
  attributes.set("variable", variable);
  return detail::first_result(runtime, "Read", {}, std::move(attributes), site);
}

/// The greatest element along the axes, or along all.
inline Value reduce_max(const Value& x, Integers axes = {}, bool keepdims = true,
                        const Site& site = {}) {
  Attributes attributes;
  attributes.set("axes", std::move(axes));
  attributes.set("keepdims", keepdims);
  return detail::first_result("ReduceMax", {x}, std::move(attributes), site);
}

/// The mean along the axes, or along all.
inline Value reduce_mean(const Value& x, Integers axes = {}, bool keepdims = true,
                         const Site& site = {}) {
  Attributes attributes;
  attributes.set("axes", std::move(axes));
  attributes.set("keepdims", keepdims);
  return detail::first_result("ReduceMean", {x}, std::move(attributes), site);
}

/// The least element along the axes, or along all.
inline Value reduce_min(const Value& x, Integers axes = {}, bool keepdims = true,
                        const Site& site = {}) {
  Attributes attributes;
  attributes.set("axes", std::move(axes));
  attributes.set("keepdims", keepdims);
  return detail::first_result("ReduceMin", {x}, std::move(attributes), site);
}

/// The product along the axes, or along all.
inline Value reduce_prod(const Value& x, Integers axes = {}, bool keepdims = true,
                         const Site& site = {}) {
  Attributes attributes;
  attributes.set("axes", std::move(axes));
  attributes.set("keepdims", keepdims);
  return detail::first_result("ReduceProd", {x}, std::move(attributes), site);
}

/// The sum along the axes, or along all.
inline Value reduce_sum(const Value& x, Integers axes = {}, bool keepdims = true,
                        const Site& site = {}) {
  Attributes attributes;
  attributes.set("axes", std::move(axes));
  attributes.set("keepdims", keepdims);
  return detail::first_result("ReduceSum", {x}, std::move(attributes), site);
}

/// Gives 0 where x is at most 0, and x elsewhere, NaN included.
inline Value relu(const Value& x, const Site& site = {}) {
  return detail::first_result("Relu", {x}, {}, site);
}

/// Gives its first input, a gradient, where its second, the input or result of a Relu with the same
/// shape, is above 0, and 0 elsewhere.
inline Value relu_grad(const Value& gradient, const Value& x, const Site& site = {}) {
  return detail::first_result("ReluGrad", {gradient, x}, {}, site);
}

/// This member's rank in the group.
inline Value replica_id(Runtime& runtime, const Site& site = {}) {
  return detail::first_result(runtime, "ReplicaId", {}, {}, site);
}

/// The same elements under another shape, in which 0 copies and -1 is inferred.
inline Value reshape(const Value& x, Integers shape, const Site& site = {}) {
  Attributes attributes;
  attributes.set("shape", std::move(shape));
  return detail::first_result("Reshape", {x}, std::move(attributes), site);
}

/// The elements of the first input, under the shape of the second.
inline Value reshape_like(const Value& x, const Value& like, const Site& site = {}) {
  return detail::first_result("ReshapeLike", {x, like}, {}, site);
}

/// The input at other extents, by the nearest element or interpolated.
inline Value resize(const Value& x, Integers sizes = {}, const std::optional<Tensor>& scales = {},
                    std::string mode = "nearest",
                    std::string coordinate_transformation_mode = "half_pixel", Integers axes = {},
                    bool antialias = false, std::string nearest_mode = "round_prefer_floor",
                    double cubic_coeff_a = -0.75, bool exclude_outside = false,
                    std::string keep_aspect_ratio_policy = "stretch",
                    const std::optional<Tensor>& roi = {}, double extrapolation_value = 0.0,
                    const Site& site = {}) {
  Attributes attributes;
  if (!sizes.empty()) attributes.set("sizes", std::move(sizes));
  if (scales) attributes.set("scales", *scales);
  attributes.set("mode", std::move(mode));
  attributes.set("coordinate_transformation_mode", std::move(coordinate_transformation_mode));
  if (!axes.empty()) attributes.set("axes", std::move(axes));
  attributes.set("antialias", antialias);
  attributes.set("nearest_mode", std::move(nearest_mode));
  attributes.set("cubic_coeff_a", cubic_coeff_a);
  attributes.set("exclude_outside", exclude_outside);
  attributes.set("keep_aspect_ratio_policy", std::move(keep_aspect_ratio_policy));
  if (roi) attributes.set("roi", *roi);
  attributes.set("extrapolation_value", extrapolation_value);
  return detail::first_result("Resize", {x}, std::move(attributes), site);
}

/// Zeros in the second input's shape, with the first added by the weights of Resize.
inline Value resize_grad(const Value& a, const Value& b, Integers sizes = {},
                         const std::optional<Tensor>& scales = {}, std::string mode = "nearest",
                         std::string coordinate_transformation_mode = "half_pixel",
                         Integers axes = {}, bool antialias = false,
                         std::string nearest_mode = "round_prefer_floor",
                         double cubic_coeff_a = -0.75, bool exclude_outside = false,
                         std::string keep_aspect_ratio_policy = "stretch",
                         const std::optional<Tensor>& roi = {}, double extrapolation_value = 0.0,
                         const Site& site = {}) {
  Attributes attributes;
  if (!sizes.empty()) attributes.set("sizes", std::move(sizes));
  if (scales) attributes.set("scales", *scales);
  attributes.set("mode", std::move(mode));
  attributes.set("coordinate_transformation_mode", std::move(coordinate_transformation_mode));
  if (!axes.empty()) attributes.set("axes", std::move(axes));
  attributes.set("antialias", antialias);
  attributes.set("nearest_mode", std::move(nearest_mode));
  attributes.set("cubic_coeff_a", cubic_coeff_a);
  attributes.set("exclude_outside", exclude_outside);
  attributes.set("keep_aspect_ratio_policy", std::move(keep_aspect_ratio_policy));
  if (roi) attributes.set("roi", *roi);
  attributes.set("extrapolation_value", extrapolation_value);
  return detail::first_result("ResizeGrad", {a, b}, std::move(attributes), site);
}

/// Gives x / sqrt(mean of squares + epsilon) * scale, over the axes from axis on.
inline Value rms_normalization(const Value& x, const Value& scale, std::int64_t axis = -1,
                               double epsilon = 1e-05, const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  attributes.set("epsilon", epsilon);
  return detail::first_result("RMSNormalization", {x, scale}, std::move(attributes), site);
}

/// Turns pairs along the last axis by the angles whose cosines and sines follow.
inline Value rotary_embedding(const Value& a, const Value& b, const Value& c,
                              bool interleaved = false, const Site& site = {}) {
  Attributes attributes;
  attributes.set("interleaved", interleaved);
  return detail::first_result("RotaryEmbedding", {a, b, c}, std::move(attributes), site);
}

/// Gives the nearest whole number, or of two the even one; its gradient is zero.
inline Value round(const Value& x, const Site& site = {}) {
  return detail::first_result("Round", {x}, {}, site);
}

/// The first input, with the third written or reduced into the places that GatherElements would
/// read.
inline Value scatter_elements(const Value& x, const Value& indices, const Value& updates,
                              std::int64_t axis = 0, std::string reduction = "none",
                              const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  attributes.set("reduction", std::move(reduction));
  return detail::first_result("ScatterElements", {x, indices, updates}, std::move(attributes),
                              site);
}

/// The first input, with the third written or reduced into the places that GatherND would read.
inline Value scatter_nd(const Value& x, const Value& indices, const Value& updates,
                        std::int64_t batch_dims = 0, std::string reduction = "none",
                        const Site& site = {}) {
  Attributes attributes;
  attributes.set("batch_dims", batch_dims);
  attributes.set("reduction", std::move(reduction));
  return detail::first_result("ScatterND", {x, indices, updates}, std::move(attributes), site);
}

/// Sends its input to a Recv on another device, and passes it on.
inline Value send(const Value& x, Device to, std::string key, const Site& site = {}) {
  Attributes attributes;
  attributes.set("to", to);
  attributes.set("key", std::move(key));
  return detail::first_result("Send", {x}, std::move(attributes), site);
}

/// The extents of the input's axes, from start up to but not including end.
inline Value shape_of(const Value& x, const Site& site = {}) {
  return detail::first_result("Shape", {x}, {}, site);
}

/// This rank's part of the input along an axis; the first ranks get what is over.
inline Value shard(const Value& x, std::int64_t axis = 0, const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("Shard", {x}, std::move(attributes), site);
}

/// As Shard, in as many equal blocks as the second input has indices along `like_axis`.
inline Value shard_blocks(const Value& a, const Value& b, std::int64_t axis = 0,
                          std::int64_t like_axis = 0, bool broadcasts = false,
                          const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  attributes.set("like_axis", like_axis);
  attributes.set("broadcasts", broadcasts);
  return detail::first_result("ShardBlocks", {a, b}, std::move(attributes), site);
}

/// Zeros in the second input's shape, with the first as the part that ShardBlocks takes.
inline Value shard_blocks_grad(const Value& a, const Value& b, const Value& c,
                               std::int64_t axis = 0, std::int64_t like_axis = 0,
                               bool broadcasts = false, const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  attributes.set("like_axis", like_axis);
  attributes.set("broadcasts", broadcasts);
  return detail::first_result("ShardBlocksGrad", {a, b, c}, std::move(attributes), site);
}

/// Zeros in the second input's shape, with the first as the part that Shard takes.
inline Value shard_grad(const Value& a, const Value& b, std::int64_t axis = 0,
                        const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("ShardGrad", {a, b}, std::move(attributes), site);
}

/// Gives each member the input of the member whose rank is offset less.
inline Value shift(const Value& x, std::int64_t offset = 1, bool wrap = true,
                   const Site& site = {}) {
  Attributes attributes;
  attributes.set("offset", offset);
  attributes.set("wrap", wrap);
  return detail::first_result("Shift", {x}, std::move(attributes), site);
}

/// Gives 1 / (1 + exp(-x)).
inline Value sigmoid(const Value& x, const Site& site = {}) {
  return detail::first_result("Sigmoid", {x}, {}, site);
}

/// Gives x * sigmoid(x).
inline Value silu(const Value& x, const Site& site = {}) {
  return detail::first_result("Silu", {x}, {}, site);
}

/// Gives the sine of x radians.
inline Value sin(const Value& x, const Site& site = {}) {
  return detail::first_result("Sin", {x}, {}, site);
}

/// Gives the hyperbolic sine.
inline Value sinh(const Value& x, const Site& site = {}) {
  return detail::first_result("Sinh", {x}, {}, site);
}

/// The number of the input's elements.
inline Value element_count(const Value& x, const Site& site = {}) {
  return detail::first_result("Size", {x}, {}, site);
}

/// The elements from starts up to but not including ends, in steps.
inline Value slice(const Value& x, Integers starts, Integers ends, Integers axes = {},
                   Integers steps = {}, const Site& site = {}) {
  Attributes attributes;
  attributes.set("starts", std::move(starts));
  attributes.set("ends", std::move(ends));
  if (!axes.empty()) attributes.set("axes", std::move(axes));
  if (!steps.empty()) attributes.set("steps", std::move(steps));
  return detail::first_result("Slice", {x}, std::move(attributes), site);
}

/// Zeros in the second input's shape, with the first as the part that Slice takes.
inline Value slice_grad(const Value& a, const Value& b, Integers starts, Integers ends,
                        Integers axes = {}, Integers steps = {}, const Site& site = {}) {
  Attributes attributes;
  attributes.set("starts", std::move(starts));
  attributes.set("ends", std::move(ends));
  if (!axes.empty()) attributes.set("axes", std::move(axes));
  if (!steps.empty()) attributes.set("steps", std::move(steps));
  return detail::first_result("SliceGrad", {a, b}, std::move(attributes), site);
}

/// The exponentials, divided by their sum along an axis.
inline Value softmax(const Value& x, std::int64_t axis = -1, const Site& site = {}) {
  Attributes attributes;
  attributes.set("axis", axis);
  return detail::first_result("Softmax", {x}, std::move(attributes), site);
}

/// Gives log(1 + exp(x)), without overflow.
inline Value softplus(const Value& x, const Site& site = {}) {
  return detail::first_result("Softplus", {x}, {}, site);
}

/// The input cut along an axis, into one result for each length in split.
inline Values split(const Value& x, Integers split, std::int64_t axis = 0, const Site& site = {}) {
  Attributes attributes;
  attributes.set("split", std::move(split));
  attributes.set("axis", axis);
  return call_op("Split", {x}, std::move(attributes), site);
}

/// The first input cut along an axis, into parts with the shapes of the others.
inline Values split_like(const Value& x, const Values& rest, std::int64_t axis = 0,
                         const Site& site = {}) {
  Values inputs = {x};
  inputs.insert(inputs.end(), rest.begin(), rest.end());
  Attributes attributes;
  attributes.set("axis", axis);
  return call_op("SplitLike", std::move(inputs), std::move(attributes), site);
}

/// Gives the square root, or NaN below zero.
inline Value sqrt(const Value& x, const Site& site = {}) {
  return detail::first_result("Sqrt", {x}, {}, site);
}

/// Gives its input, and lets no gradient pass back to it.
inline Value stop_gradient(const Value& x, const Site& site = {}) {
  return detail::first_result("StopGradient", {x}, {}, site);
}

/// Gives a - b, broadcasting; integers wrap.
inline Value sub(const Operand& a, const Operand& b, const Site& site = {}) {
  return detail::first_result("Sub", {detail::value_of(a, b, "Sub", site),
                              detail::value_of(b, a, "Sub", site)}, {}, site);
}

/// The first input, summed along the axes on which the second broadcasts to it.
inline Value sum_like(const Value& x, const Value& like, const Site& site = {}) {
  return detail::first_result("SumLike", {x, like}, {}, site);
}

/// Gives the tangent of x radians.
inline Value tan(const Value& x, const Site& site = {}) {
  return detail::first_result("Tan", {x}, {}, site);
}

/// Gives the hyperbolic tangent.
inline Value tanh(const Value& x, const Site& site = {}) {
  return detail::first_result("Tanh", {x}, {}, site);
}

/// The k largest or smallest elements along an axis, in order, and their indices.
inline Values top_k(const Value& x, Integers k, std::int64_t axis = -1, bool largest = true,
                    bool sorted = true, const Site& site = {}) {
  Attributes attributes;
  attributes.set("k", std::move(k));
  attributes.set("axis", axis);
  attributes.set("largest", largest);
  attributes.set("sorted", sorted);
  return call_op("TopK", {x}, std::move(attributes), site);
}

/// The input with its axes in the order of perm, or else reversed.
inline Value transpose(const Value& x, Integers perm = {}, const Site& site = {}) {
  Attributes attributes;
  if (!perm.empty()) attributes.set("perm", std::move(perm));
  return detail::first_result("Transpose", {x}, std::move(attributes), site);
}

/// The same elements, with an extent of 1 at each of the result's axes named.
inline Value unsqueeze(const Value& x, Integers axes, const Site& site = {}) {
  Attributes attributes;
  attributes.set("axes", std::move(axes));
  return detail::first_result("Unsqueeze", {x}, std::move(attributes), site);
}

/// Gives its second input where its first, a bool, is true, and its third elsewhere, broadcasting
/// all three.
inline Value where(const Value& condition, const Operand& a, const Operand& b,
                   const Site& site = {}) {
  return detail::first_result("Where", {condition, detail::value_of(a, b, "Where", site),
                              detail::value_of(b, a, "Where", site)}, {}, site);
}

}  // namespace rondo
// clang-format on
