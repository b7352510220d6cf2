// Convolutions and their gradients, against plain loops.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "ops/support.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "windows.hpp"

namespace rondo::test {
namespace {

struct ConvSizes {
  std::int64_t images;
  std::int64_t groups;
  std::int64_t channels;
  std::int64_t filters;
};

std::vector<double> doubles_of(const Tensor& tensor) {
  const Numbers numbers = numbers_of(tensor);
  return {numbers.begin(), numbers.end()};
}

void check_conv(Random& random, DType dtype, const SomeWindow& window, ConvSizes sizes) {
  const Shape x_shape = stacked(sizes.images, sizes.groups * sizes.channels, window.extents);
  const Shape w_shape = stacked(sizes.groups * sizes.filters, sizes.channels, window.kernel);
  const Shape y_shape = stacked(sizes.images, w_shape[0], window.places());
  INFO(name_of(dtype) << to_string(x_shape) << to_string(w_shape) << to_string(y_shape));
  const Tensor x = random.tensor(dtype, x_shape, -1, 1);
  const Tensor w = random.tensor(dtype, w_shape, -1, 1);
  const Tensor g = random.tensor(dtype, y_shape, -1, 1);
  const Tensor bias = random.tensor(dtype, {w_shape[0]}, -1, 1);

  const std::vector<double> xs = doubles_of(x);
  const std::vector<double> ws = doubles_of(w);
  const std::vector<double> gs = doubles_of(g);
  const std::vector<double> biases = doubles_of(bias);
  std::vector<double> y(gs.size());
  std::vector<double> by_x(xs.size());
  std::vector<double> by_w(ws.size());
  const std::int64_t places = Shape(window.places()).count();
  const std::int64_t taps = Shape(window.kernel).count();
  const std::int64_t elements = Shape(window.extents).count();
  for (std::size_t at = 0; at < y.size(); ++at) y[at] = biases[at / places % biases.size()];
  window.walk([&](std::int64_t place, std::int64_t tap, std::int64_t element) {
    for (std::int64_t map = 0; map < sizes.images * w_shape[0]; ++map) {
      const std::int64_t at_y = map * places + place;
      std::int64_t at_x = map / sizes.filters * sizes.channels * elements + element;
      std::int64_t at_w = map % w_shape[0] * sizes.channels * taps + tap;
      for (std::int64_t left = sizes.channels; left > 0; --left, at_x += elements, at_w += taps) {
        y[at_y] += xs[at_x] * ws[at_w];
        by_x[at_x] += gs[at_y] * ws[at_w];
        by_w[at_w] += gs[at_y] * xs[at_x];
      }
    }
  });

  Attributes attributes = window.attributes();
  attributes.set("group", sizes.groups);
  const long double slack = 2000 * epsilon_of(dtype == DType::f64 ? dtype : DType::f32);
  const auto check = [&](const char* op, const Tensors& inputs, const Shape& shape,
                         const std::vector<double>& expected) {
    INFO(op);
    check_elements(run_op(op, inputs, attributes), shape, {expected.begin(), expected.end()},
                   epsilon_of(dtype), slack);
  };
  check("Conv", {x, w, bias}, y_shape, y);
  check("ConvGrad", {g, w, x}, x_shape, by_x);
  check("ConvWeightGrad", {g, x, w}, w_shape, by_w);

  Integers spare = window.extents;
  const std::size_t rank = spare.size();
  for (std::size_t axis = 0; axis < rank; ++axis) {
    spare[axis] += window.pads[axis] + window.pads[rank + axis] -
                   (y_shape[2 + axis] - 1) * window.strides[axis] -
                   (window.kernel[axis] - 1) * window.dilations[axis] - 1;
  }
  attributes.set("output_padding", spare);
  check("ConvTranspose", {g, w}, x_shape, by_x);
  check("ConvTransposeWeightGrad", {x, g, w}, w_shape, by_w);
}

TEST_CASE("convolutions and their gradients match plain loops, for any window and groups") {
  for_each_target([] {
    Random random(1);
    for (std::size_t round = 0; round < 60; ++round) {
      const std::int64_t rank = random.integer(1, 3);
      const SomeWindow window(random, rank, rank == 1 ? 300 : rank == 2 ? 20 : 3);
      const ConvSizes sizes{random.integer(0, 2), random.integer(1, 3), random.integer(0, 3),
                            random.integer(1, 7)};
      check_conv(random, ops::float_dtypes()[round % 4], window, sizes);
      check_conv(random, DType::f32, window, {sizes.images, sizes.groups, 1, 1});
    }
  });
}

TEST_CASE("convolutions that are large enough to be cut up, or for Winograd, match plain loops") {
  for_each_target([] {
    Random random(2);
    check_conv(random, DType::f32, {{7, 7}, 3, 1, 1}, {1, 1, 70, 100});
    check_conv(random, DType::f32, {{11, 12}, 3, 1, 1}, {1, 1, 130, 16});
    check_conv(random, DType::f64, {{7, 7}, 3, 1, 1}, {1, 1, 15, 7});
    check_conv(random, DType::f32, {{23, 30}, 3, 1, 0}, {1, 2, 16, 17});
    check_conv(random, DType::f32, {{5, 300}, 3, 1, 2}, {1, 1, 16, 16});
    check_conv(random, DType::f32, {{14, 14}, 3, 2, 1}, {1, 1, 130, 150});
    check_conv(random, DType::f32, {{17, 16}, 1, 1, 0}, {2, 1, 100, 130});
    check_conv(random, DType::f32, {{14, 14}, 1, 1, 0}, {1, 2, 530, 13});
    check_conv(random, DType::f32, {{19}, 3, 1, 1}, {2, 1, 50, 1});
    check_conv(random, DType::f32, {{1, 1}, 1, 1, 0}, {3, 1, 80, 70});
    check_conv(random, DType::f32, {{9, 9}, 9, 1, 4}, {2, 3, 1, 1});
    check_conv(random, DType::f64, {{30, 31}, 7, 2, 3}, {1, 1, 3, 20});
  });
}

TEST_CASE("convolutions with few filters, which are not unfolded, match plain loops") {
  for_each_target([] {
    Random random(5);
    for (std::size_t round = 0; round < 20; ++round) {
      SomeWindow window(random, 2, 9);
      for (std::int64_t& stride : window.strides) stride = std::min<std::int64_t>(stride, 2);
      window.kernel = {random.integer(3, 4), random.integer(3, 5)};
      window.extents[0] += 18;
      window.extents[1] += 30;
      check_conv(
          random, DType::f32, window,
          {random.integer(1, 2), random.integer(1, 2), random.integer(1, 3), random.integer(1, 7)});
    }
    // The narrowest map, several bands of rows, filters cut into blocks, several pictures a share,
    // and more padding than the filters reach.
    check_conv(random, DType::f32, {{6, 12}, 3, 1, 1}, {1, 1, 2, 4});
    check_conv(random, DType::f32, {{7, 400}, 3, 1, 1}, {2, 2, 2, 3});
    check_conv(random, DType::f32, {{30, 31}, 5, 1, 2}, {1, 1, 15, 32});
    check_conv(random, DType::f16, {{14, 14}, 3, 1, 1}, {19, 1, 1, 5});
    check_conv(random, DType::f32, {{13, 13}, 2, 1, 3}, {1, 1, 3, 2});
  });
}

TEST_CASE("an infinite pixel reaches the gradients of only the weights that read it") {
  const Shape shape{1, 1, 8, 16};
  Numbers xs = numbers_of(counting(shape));
  xs[3 * 16 + 15] = HUGE_VALL;
  const Tensors inputs{counting({1, 4, 6, 14}), tensor_of(DType::f32, shape, xs),
                       counting({4, 1, 3, 3})};
  for_each_target([&] {
    const Numbers by_w = numbers_of(run_op("ConvWeightGrad", inputs, {}));
    for (std::size_t at = 0; at < by_w.size(); ++at) {
      INFO("weight " << at);
      CHECK((at % 3 == 2 ? by_w[at] == HUGE_VALL : std::isfinite(by_w[at])));
    }
  });
}

TEST_CASE("a small network's layer and its gradients have the same bits on any number of threads") {
  // The taller pictures are cut into bands of rows.
  const std::int64_t height = GENERATE(14, 41);
  Random random(6);
  Sketch sketch(Group::of_cpus(1));
  const auto input = [&](const Shape& shape) {
    return sketch.op("Input", {},
                     {{"dtype", DType::f32}, {"shape", Integers(shape.begin(), shape.end())}},
                     cpu(0));
  };
  const Tensors feeds{random.tensor(DType::f32, {24, 5, height, 27}, -1, 1),
                      random.tensor(DType::f32, {7, 5, 3, 3}, -1, 1)};
  const ValueRef x = input(feeds[0].shape());
  const ValueRef w = input(feeds[1].shape());
  const Attributes pads{{"pads", Integers{1, 1, 1, 1}}};
  const Attributes squares = SomeWindow({height, 27}, 2, 2, 0).attributes();
  const ValueRef h = sketch.op("Relu", {sketch.op("Conv", {x, w}, pads)});
  const ValueRef y = sketch.op("MaxPool", {h}, squares);
  const ValueRef g = sketch.op("MaxPoolGrad", {y, h}, squares);
  const Graph graph = sketch.finish(
      {y, sketch.op("ConvGrad", {g, w, x}, pads), sketch.op("ConvWeightGrad", {g, x, w}, pads)});

  Runtime compiled({.cpus = 1, .threads = 4});
  Runtime plain({.cpus = 1, .threads = 1, .optimizes = false});
  const auto ours = compiled.run(graph, feeds).get();
  const auto theirs = plain.run(graph, feeds).get();
  for (std::size_t output = 0; output < 3; ++output)
    CHECK(same_bits(ours[output][0].tensor, theirs[output][0].tensor));
}

TEST_CASE("auto_pad puts an odd element of padding at the end or at the start") {
  const Tensors inputs{counting({1, 1, 4}), tensor_of(DType::f32, {1, 1, 2}, {1, 10})};
  const auto with = [&](const char* op, const char* mode) {
    return numbers_of(run_op(op, inputs, {{"auto_pad", std::string(mode)}}));
  };
  CHECK(with("Conv", "VALID") == Numbers{21, 32, 43});
  CHECK(with("Conv", "SAME_UPPER") == Numbers{21, 32, 43, 4});
  CHECK(with("Conv", "SAME_LOWER") == Numbers{10, 21, 32, 43});
  CHECK(with("ConvTranspose", "SAME_UPPER") == Numbers{1, 12, 23, 34});
  CHECK(with("ConvTranspose", "SAME_LOWER") == Numbers{12, 23, 34, 40});
  CHECK(numbers_of(run_op("ConvTranspose", inputs, {{"output_shape", Integers{6}}})) ==
        Numbers{1, 12, 23, 34, 40, 0});
}

TEST_CASE("a convolution says what does not fit") {
  const auto status_for = [](const std::vector<Shape>& shapes, const Attributes& attributes) {
    std::vector<TensorType> types;
    types.reserve(shapes.size());
    for (const Shape& shape : shapes) types.push_back({DType::f32, shape});
    return status_of([&] { infer_op("Conv", types, attributes); });
  };
  const Shape x{1, 4, 5, 5};
  const Shape w{6, 4, 3, 3};
  constexpr Code refused = Code::invalid_argument;
  check_error(status_for({{4, 5}, {4, 5}}, {}), refused, {"1 to 3 spatial axes"});
  check_error(status_for({x, {6, 3, 3, 3}}, {}), refused, {"need 3 channels"});
  check_error(status_for({x, w}, {{"group", std::int64_t{4}}}), refused, {"4 groups"});
  check_error(status_for({x, w, {5}}, {}), refused, {"bias is f32[5]"});
  check_error(status_for({x, w}, {{"strides", Integers{1}}}), refused, {"length of 2"});
  check_error(status_for({x, w}, {{"strides", Integers{1, 0}}}), refused, {"holds 0"});
  check_error(status_for({x, w}, {{"dilations", Integers{3, 1}}}), refused, {"spans 7"});
  check_error(status_for({x, w}, {{"kernel_shape", Integers{3, 2}}}), refused, {"[3,2]"});
}

TEST_CASE("a residual block is fused and packed, keeps its bits, and takes pictures of any size") {
  Random random(3);
  Sketch sketch(Group::of_cpus(1));
  const auto weights = [&](const Shape& shape) {
    return sketch.constant(cpu(0), random.tensor(DType::f32, shape, 0.01, 0.1));
  };
  const ValueRef x =
      sketch.op("Input", {}, {{"dtype", DType::f32}, {"shape", Integers{-1, 16, -1, -1}}}, cpu(0));
  const Attributes::Entry pads{"pads", Integers{1, 1, 1, 1}};
  const ValueRef flipped =
      sketch.op("Transpose", {weights({16, 16, 3, 3})}, {{"perm", Integers{0, 1, 3, 2}}});
  ValueRef y = sketch.op("Relu", {sketch.op("Conv", {x, weights({16, 16, 3, 3})}, {pads})});
  y = sketch.op("BatchNormalization", {sketch.op("Conv", {y, flipped}, {pads}), weights({16}),
                                       weights({16}), weights({16}), weights({16})});
  y = sketch.op("Conv", {y, weights({16, 16, 1, 1}), weights({16})});
  const Graph graph = sketch.finish({sketch.op("Relu", {sketch.op("Add", {y, x})})});
  // Only the parts of a fused node are drawn with a colon.
  const std::string drawing = to_dot(graph, GraphForm::optimized);
  int fused = 0;
  for (std::size_t at = 0; (at = drawing.find(": Conv", at)) != std::string::npos; ++at) ++fused;
  CHECK(fused == 3);

  Runtime compiled({.cpus = 1, .threads = 2});
  Runtime plain({.cpus = 1, .threads = 1, .optimizes = false});
  for (const Shape& shape : {Shape{1, 16, 7, 9}, {3, 16, 30, 41}, {2, 16, 2, 1}, {0, 16, 8, 8}}) {
    const Tensors feeds{random.tensor(DType::f32, shape)};
    CHECK(same_bits(compiled.run(graph, feeds).get()[0][0].tensor,
                    plain.run(graph, feeds).get()[0][0].tensor));
  }
}

}  // namespace
}  // namespace rondo::test
