// The functions of expressions that declare variables, or that differ between training and testing.

#include <array>

#include "core/buffer.hpp"
#include "program/expressions/call.hpp"
#include "program/reader/literal.hpp"

namespace rondo {
namespace {

// One layer's variables.
class LayerVariables {
 public:
  LayerVariables(FunctionCall& call, DType dtype)
      : call_(call), dtype_(dtype), prefix_(call.reader().next_layer_name()) {}

  // `role` is both the end of its name, and the argument that can give it another.
  [[nodiscard]] Variable declare(std::string_view role, const Shape& shape, Initializer initializer,
                                 std::optional<std::int64_t> split_axis = {}) const {
    const bool is_named = call_.find(role) != nullptr && !parse_flag(call_.setting(role).text());
    const YamlValue name = is_named ? call_.setting(role)
                                    : call_.reader().document().scalar_at(
                                          call_.place(), fmt::format("{}.{}", prefix_, role));
    Sharding sharding;
    if (split_axis) sharding.push_back({.axis = *split_axis, .over = over()});
    return call_.reader().declare(name, {dtype_, shape}, initializer, sharding);
  }

  [[nodiscard]] ValueRef read(const Variable& variable) const {
    return call_.reader().read_variable(call_.place(), variable);
  }

  // `split` says whether the weights are split by the layer's outputs or by its inputs.
  [[nodiscard]] ValueRef weight(const Shape& shape, Initializer initializer,
                                std::int64_t output_axis, std::int64_t input_axis) const {
    if (call_.find("init") != nullptr) initializer.kind = read_initializer(call_.setting("init"));
    std::optional<std::int64_t> axis;
    if (call_.find("split") != nullptr) axis = splits_outputs() ? output_axis : input_axis;
    return read(declare("weight", shape, initializer, axis));
  }

  void add_bias(std::vector<ValueRef>& inputs, std::int64_t outputs) const {
    if (call_.find("bias") != nullptr && parse_flag(call_.setting("bias").text()) == false) return;
    const bool is_split = call_.find("split") != nullptr && splits_outputs();
    inputs.push_back(read(
        declare("bias", {outputs}, {}, is_split ? std::optional<std::int64_t>(0) : std::nullopt)));
  }

 private:
  [[nodiscard]] bool splits_outputs() const {
    const YamlValue side = call_.setting("split");
    if (side.text() != "outputs" && side.text() != "inputs")
      side.refuse("a layer is split by its outputs or its inputs, not by {}", side.describe());
    return side.text() == "outputs";
  }

  [[nodiscard]] std::string over() const {
    return call_.find("over") != nullptr ? std::string(call_.setting("over").text()) : "";
  }

  FunctionCall& call_;
  DType dtype_;
  std::string prefix_;
};

bool is_in_training(const FunctionCall& call) {
  return call.find("training") != nullptr ? read_flag(call.setting("training"))
                                          : call.reader().is_training();
}

ValueRef add_dense(FunctionCall& call, bool has_row_for_each_output) {
  call.expect({"x", "outputs", "bias", "init", "weight", "split", "over"}, 2);
  ValueRef x = call.floats("x");
  // Rows of one number each.
  if (call.type(x).shape == Shape{unknown_extent})
    x = call.op("Reshape", {x}, {{"shape", Integers{-1, 1}}});
  const std::int64_t inputs = call.extent(x, -1);
  const std::int64_t outputs = call.count("outputs");
  const LayerVariables layer(call, call.type(x).dtype);
  const Initializer first{Initializer::Kind::glorot, inputs, outputs};
  std::vector operands{x, has_row_for_each_output ? layer.weight({outputs, inputs}, first, 0, 1)
                                                  : layer.weight({inputs, outputs}, first, 1, 0)};
  layer.add_bias(operands, outputs);
  if (call.type(x).shape.rank() == 2)
    return call.op("Gemm", operands, {{"transB", has_row_for_each_output}});
  if (has_row_for_each_output) operands[1] = call.op("Transpose", {operands[1]});
  const ValueRef product = call.op("MatMul", {x, operands[1]});
  return operands.size() == 3 ? call.op("Add", {product, operands[2]}) : product;
}

ValueRef add_conv(FunctionCall& call) {
  call.expect(
      {"x", "channels", "size", "stride", "padding", "bias", "init", "weight", "split", "over"}, 3);
  const ValueRef x = call.floats("x");
  if (call.type(x).shape.rank() < 3) {
    call.place().refuse(
        "conv takes rows, channels and then the picture's axes, not {}; use reshape",
        to_string(call.type(x)));
  }
  const std::size_t axes = call.type(x).shape.rank() - 2;
  Shape shape{call.count("channels"), call.extent(x, 1)};
  for (const std::int64_t size : call.counts("size", axes, {})) shape.push_back(size);
  check_size({call.type(x).dtype, shape});
  Attributes attributes{{"strides", call.counts("stride", axes, Integers(axes, 1))}};
  if (call.find("padding") == nullptr || call.setting("padding").text() == "same") {
    attributes.set("auto_pad", "SAME_UPPER");
  } else {
    attributes.set("pads", Integers(2 * axes, read_at_least(call.setting("padding"), 0)));
  }
  const LayerVariables layer(call, call.type(x).dtype);
  const std::int64_t inputs = shape.count() / shape[0];
  std::vector operands{x, layer.weight(shape,
                                       {Initializer::Kind::glorot, inputs,
                                        shape[0] * inputs / std::max<std::int64_t>(shape[1], 1)},
                                       0, 1)};
  layer.add_bias(operands, shape[0]);
  return call.op("Conv", operands, attributes);
}

ValueRef add_embedding(FunctionCall& call) {
  call.expect({"ids", "count", "width", "init", "weight", "split", "over"}, 3);
  const ValueRef ids = call.value("ids");
  const std::int64_t count = call.count("count");
  const std::int64_t width = call.count("width");
  const LayerVariables layer(call, DType::f32);
  return call.op(
      "Gather",
      {layer.weight({count, width}, {Initializer::Kind::normal, count, width}, 1, 0), ids});
}

ValueRef add_layer_norm(FunctionCall& call) {
  call.expect({"x", "weight", "bias"}, 1);
  const ValueRef x = call.floats("x");
  const std::int64_t width = call.extent(x, -1);
  const LayerVariables layer(call, call.type(x).dtype);
  std::vector operands{x, layer.read(layer.declare("weight", {width}, {Initializer::Kind::ones}))};
  layer.add_bias(operands, width);
  return call.op("LayerNormalization", operands);
}

// The statistics are those of the whole batch, so the results do not depend on the ranks.
ValueRef add_batch_norm(FunctionCall& call) {
  constexpr double epsilon = 1e-5;
  constexpr double momentum = 0.1;
  call.expect({"x", "training", "weight", "bias"}, 1);
  const ValueRef x = call.floats("x");
  const std::int64_t channels = call.extent(x, 1);
  const LayerVariables layer(call, call.type(x).dtype);
  std::vector operands{x,
                       layer.read(layer.declare("weight", {channels}, {Initializer::Kind::ones})),
                       layer.read(layer.declare("bias", {channels}, {}))};
  const std::array running{layer.declare("running_mean", {channels}, {}),
                           layer.declare("running_var", {channels}, {Initializer::Kind::ones})};
  if (!is_in_training(call)) {
    for (const Variable& variable : running) operands.push_back(layer.read(variable));
    return call.op("BatchNormalization", operands, {{"epsilon", epsilon}});
  }
  Integers others{0};
  Integers beside_x{channels};
  while (others.size() + 1 < call.type(x).shape.rank()) {
    others.push_back(std::ssize(others) + 1);
    beside_x.push_back(1);
  }
  const auto of_all = [&](const ValueRef& own) {
    return call.reader().over_all_ranks(call.place(), own);
  };
  const auto sum = [&](const ValueRef& terms) {
    return of_all(call.op("ReduceSum", {terms}, {{"axes", others}, {"keepdims", false}}));
  };
  const auto spread = [&](const ValueRef& each) {
    return call.op("Reshape", {each}, {{"shape", beside_x}});
  };
  const ValueRef elements =
      call.reader().cast(call.place(), of_all(call.op("Size", {x})), call.type(x).dtype);
  const ValueRef count = call.op("Div", {elements, call.number(static_cast<double>(channels), x)});
  const ValueRef mean = call.op("Div", {sum(x), count});
  const ValueRef centred = call.op("Sub", {x, spread(mean)});
  const ValueRef squares = sum(call.op("Mul", {centred, centred}));
  const ValueRef one = call.number(1, x);
  const ValueRef unbiased =
      call.op("Div", {squares, call.op("Max", {call.op("Sub", {count, one}), one})});
  for (const auto& [variable, now] :
       {std::pair(running[0], mean), std::pair(running[1], unbiased)}) {
    const ValueRef gap = call.op("Sub", {now, layer.read(variable)});
    call.op("AssignAdd", {call.op("Mul", {gap, call.number(momentum, x)})},
            {{"variable", variable}});
  }
  const ValueRef variance = call.op("Div", {squares, count});
  const ValueRef scale = call.op(
      "Div", {operands[1], call.op("Sqrt", {call.op("Add", {variance, call.number(epsilon, x)})})});
  return call.op("Add", {call.op("Mul", {centred, spread(scale)}), spread(operands[2])});
}

ValueRef add_dropout(FunctionCall& call) {
  call.expect({"x", "ratio", "training"}, 2);
  const ValueRef x = call.floats("x");
  return call.op(
      "Dropout", {x},
      {{"ratio", read_number(call.setting("ratio"))}, {"training_mode", is_in_training(call)}});
}

constexpr std::array<ExpressionFunction, 7> layer_table{{
    {"dense", [](FunctionCall& call) { return add_dense(call, false); }},
    {"linear", [](FunctionCall& call) { return add_dense(call, true); }, true},
    {"conv", add_conv, true},
    {"embedding", add_embedding},
    {"layer_norm", add_layer_norm},
    {"batch_norm", add_batch_norm},
    {"dropout", add_dropout},
}};

}  // namespace

std::span<const ExpressionFunction> layer_functions() { return layer_table; }

}  // namespace rondo
