// Fine-tunes an ONNX classifier from PyTorch, data-parallel. The training step is written for one
// device. Marking its batch as split is all that spreads it over the ranks.
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <map>
#include <rondo/onnx.hpp>
#include <rondo/rondo.hpp>
#include <rondo/sharding.hpp>
#include <rondo/tensor_file.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace {

using rondo::DType, rondo::Integers, rondo::Shape, rondo::Tensor, rondo::ValueRef, rondo::Variable;
using StateDict = std::map<std::string, Tensor>;

constexpr std::int64_t batch_size = 64;

StateDict load_state_dict(const std::filesystem::path& file) {
  StateDict state;
  for (const std::string& name : rondo::tensor_names(file))
    state[name] = rondo::load_tensor(file, name);
  return state;
}

// An exporter may rename and transpose a weight, fold a batch norm into it, or merge it with an
// equal one. Training such a model would give weights that mean something else to PyTorch.
std::vector<Variable> weights_to_train(const rondo::OnnxModel& model, const StateDict& state) {
  std::vector<Variable> weights;
  std::string changed;
  for (const auto& [name, tensor] : state) {
    const bool is_statistic = name.ends_with("running_mean") || name.ends_with("running_var");
    if (is_statistic || !is_float(tensor.dtype()) || tensor.count() <= 1) continue;
    const auto found = std::ranges::find(model.variables, name,
                                         [](const Variable& each) { return each.options().name; });
    const Tensor exported = found == model.variables.end() ? Tensor() : found->options().values[0];
    if (exported && exported.type() == tensor.type() &&
        std::equal(tensor.data(), tensor.data() + tensor.bytes(), exported.data())) {
      weights.push_back(*found);
    } else {
      changed += ' ' + name;
    }
  }
  if (changed.empty()) return weights;
  throw std::runtime_error("the model lacks these weights, or has other values for them:" +
                           changed + "; export it with optimize=False");
}

/// The shape of the model's one input, for a batch.
Shape batch_shape(const rondo::OnnxModel& model) {
  if (model.input_names.size() != 1) throw std::runtime_error("the model must have one input");
  std::size_t input = 0;
  while (!model.graph.op(input).is_feed) ++input;
  Integers extents = model.graph.node(input).attributes.get<Integers>("shape");
  extents.at(0) = batch_size;
  return Shape(extents);
}

/// The model and its loss, for a batch of images, which are bytes, and their labels.
class Classifier : public rondo::GraphBuilder {
 public:
  Classifier(const rondo::OnnxModel& model, const Shape& shape)
      : GraphBuilder(model.graph.devices()) {
    const ValueRef images = input(shape);
    const ValueRef labels = input({batch_size});
    batch = {{images, {{.axis = 0}}}, {labels, {{.axis = 0}}}};
    const ValueRef pixels = op("Div", {op("Cast", {images}, {{"to", DType::f32}}), number(255)});
    logits = add_copy(model.graph, {&pixels, 1}).at(0);
    loss = op("ReduceMean", {op("SoftmaxCrossEntropy", {logits, labels})});
  }

  ValueRef op(std::string name, std::vector<ValueRef> inputs, rondo::Attributes attributes = {}) {
    return add(
        {.op = std::move(name), .inputs = std::move(inputs), .attributes = std::move(attributes)});
  }
  ValueRef number(float value) {
    return op("Constant", {}, {{"dtype", DType::f32}, {"value", Tensor::scalar(value)}});
  }
  ValueRef read(const Variable& variable) { return op("Read", {}, {{"variable", variable}}); }

  std::vector<rondo::ShardingMark> batch;
  ValueRef logits;
  ValueRef loss;

 private:
  ValueRef input(const Shape& shape) {
    return op("Input", {}, {{"dtype", DType::u8}, {"shape", Integers(shape.begin(), shape.end())}});
  }
};

/// Gives the loss, and takes a step of SGD with momentum.
rondo::Graph training_step(Classifier graph, const std::vector<Variable>& weights,
                           rondo::Partitioner& partitioner) {
  const rondo::Optimizer sgd(weights,
                             {.kind = rondo::OptimizerKind::sgd, .rate = 0.01, .momentum = 0.9});
  rondo::MinimizeOptions options{.loss = graph.loss};
  for (const Variable& weight : weights) options.reads.push_back(graph.read(weight));
  sgd.minimize(graph, options);
  graph.output(graph.loss);
  const std::vector<rondo::ShardingMark> marks = graph.batch;
  return partitioner.shard(std::move(graph).build(), marks);
}

/// Gives the loss, the logits and then each of the weights.
rondo::Graph evaluation(Classifier graph, const std::vector<Variable>& weights,
                        rondo::Partitioner& partitioner) {
  graph.output(graph.loss);
  graph.output(graph.logits);
  for (const Variable& weight : weights) graph.output(graph.read(weight));
  const std::vector<rondo::ShardingMark> marks = graph.batch;
  return partitioner.shard(std::move(graph).build(), marks);
}

/// The last batch is held out, and the steps go round the others.
class Batches {
 public:
  Batches(const std::filesystem::path& images, const std::filesystem::path& labels,
          const Shape& shape)
      : images_(rondo::load_tensor(images)),
        labels_(rondo::load_tensor(labels)),
        shape_(shape),
        count_(labels_.count() / batch_size) {
    if (count_ < 2 || images_.count() != labels_.count() * (shape.count() / batch_size)) {
      throw std::runtime_error("the images are " + to_string(images_.type()) + " and the labels " +
                               to_string(labels_.type()) + ", which do not make two batches of " +
                               to_string(shape));
    }
  }

  [[nodiscard]] rondo::Tensors for_step(std::int64_t step) const { return at(step % (count_ - 1)); }
  [[nodiscard]] rondo::Tensors held_out() const { return at(count_ - 1); }

 private:
  [[nodiscard]] rondo::Tensors at(std::int64_t batch) const {
    return {images_.view(batch * shape_.count(), shape_),
            labels_.view(batch * batch_size, {batch_size})};
  }

  Tensor images_;
  Tensor labels_;
  Shape shape_;
  std::int64_t count_;
};

void fine_tune(std::span<char*> arguments) {
  const rondo::OnnxModel dynamic = rondo::load_onnx(arguments[1]);
  const Shape shape = batch_shape(dynamic);
  const rondo::OnnxModel model = rondo::load_onnx(
      arguments[1], {.input_shapes = {{dynamic.input_names[0], shape}}, .has_variables = true});
  StateDict state = load_state_dict(arguments[2]);
  const std::vector<Variable> weights = weights_to_train(model, state);
  const Batches batches(arguments[3], arguments[4], shape);
  const std::filesystem::path folder = arguments[5];
  std::filesystem::create_directories(folder);

  rondo::Runtime runtime({.cpus = std::stoul(arguments[6]), .is_alone = true});
  rondo::Partitioner partitioner{rondo::Mesh(runtime.devices())};
  const rondo::Graph train = training_step({model, shape}, weights, partitioner);
  const rondo::Graph evaluate = evaluation({model, shape}, weights, partitioner);
  const auto report = [&](const char* when) {
    rondo::Outputs outputs = runtime.run(evaluate, batches.held_out()).get();
    std::cout << "loss " << when << ": " << outputs[0][0].tensor.elements<float>()[0] << '\n';
    return outputs;
  };

  report("before");
  const std::int64_t steps = std::stoll(arguments[7]);
  for (std::int64_t step = 0; step < steps; ++step)
    runtime.run(train, batches.for_step(step)).get();
  const rondo::Outputs last = report("after");

  for (std::size_t index = 0; index < weights.size(); ++index)
    state[weights[index].options().name] = last[2 + index][0].tensor;
  rondo::save_tensors(state, folder / "model.safetensors");
  rondo::save_tensor(last[1][0].tensor, folder / "logits.npy");
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 8) {
    std::cerr << "usage: fine_tune MODEL.onnx STATE.safetensors IMAGES LABELS FOLDER RANKS STEPS\n";
    return 2;
  }
  fine_tune({arguments, 8});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
