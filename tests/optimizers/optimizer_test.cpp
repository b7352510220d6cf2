// The optimisers against the rules as PyTorch's manual gives them, computed plainly in double.
#include "rondo/optimizer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <set>
#include <sstream>

#include "../gpu/gpus.hpp"
#include "rondo/checkpoint.hpp"
#include "rondo/function.hpp"
#include "rondo/handler.hpp"
#include "rondo/ops.hpp"
#include "rondo/sharding.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

using Numbers = std::vector<double>;
using Kind = OptimizerKind;

class Reference {
 public:
  Reference(OptimizerOptions options, Numbers first)
      : weights(std::move(first)),
        options_(std::move(options)),
        first_(weights.size()),
        second_(weights.size()) {}

  void step(const Numbers& gradients, double progress = 0) {
    const double rate = options_.rate * factor(progress);
    const double decay = options_.weight_decay.value_or(options_.kind == Kind::adamw ? 0.01 : 0);
    double squares = 0;
    for (const double gradient : gradients) squares += gradient * gradient;
    ++made_;
    for (std::size_t at = 0; at < weights.size(); ++at) {
      double g = gradients[at];
      if (options_.clip_norm > 0)
        g *= std::min(1.0, options_.clip_norm / (std::sqrt(squares) + 1e-6));
      if (options_.clip_value > 0) g = std::clamp(g, -options_.clip_value, options_.clip_value);
      if (options_.kind == Kind::adamw) {
        weights[at] *= 1 - rate * decay;
      } else {
        g += decay * weights[at];
      }
      weights[at] -= rate * direction(at, g);
    }
  }

  Numbers weights;

 private:
  [[nodiscard]] double factor(double progress) const {
    const RateSchedule& schedule = options_.schedule;
    double factor =
        made_ < schedule.warmup_steps ? (made_ + 1.0) / double(schedule.warmup_steps) : 1;
    if (schedule.total_steps > 0) progress = std::min(1.0, made_ / double(schedule.total_steps));
    if (schedule.kind == ScheduleKind::cosine) {
      factor *= schedule.final_factor +
                (1 - schedule.final_factor) * (1 + std::cos(std::numbers::pi * progress)) / 2;
    }
    for (int step = 1; schedule.kind == ScheduleKind::step && step <= made_; ++step) {
      if (step % schedule.decay_every == 0) factor *= schedule.decay;
    }
    return factor;
  }

  double direction(std::size_t at, double g) {
    if (options_.kind == Kind::sgd) {
      first_[at] = options_.momentum * first_[at] + g;
      return options_.nesterov ? g + options_.momentum * first_[at] : first_[at];
    }
    first_[at] = options_.beta1 * first_[at] + (1 - options_.beta1) * g;
    second_[at] = options_.beta2 * second_[at] + (1 - options_.beta2) * g * g;
    return first_[at] / (1 - std::pow(options_.beta1, made_)) /
           (std::sqrt(second_[at] / (1 - std::pow(options_.beta2, made_))) + options_.epsilon);
  }

  OptimizerOptions options_;
  Numbers first_;
  Numbers second_;
  int made_ = 0;
};

Tensor tensor_of(DType dtype, const Shape& shape, const Numbers& numbers) {
  Tensor tensor(dtype, shape);
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    std::ranges::transform(numbers, tensor.mutable_elements<T>().begin(),
                           [](double number) { return static_cast<T>(number); });
  });
  return tensor;
}

Numbers numbers_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::f64) return values_of<double>(tensor);
  Numbers numbers;
  visit_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    for (const T element : tensor.elements<T>()) numbers.push_back(static_cast<float>(element));
  });
  return numbers;
}

void check_near(const Numbers& got, const Numbers& wanted, double tolerance) {
  REQUIRE(got.size() == wanted.size());
  for (std::size_t at = 0; at < got.size(); ++at) {
    CAPTURE(at, got[at], wanted[at]);
    CHECK(std::abs(got[at] - wanted[at]) <= tolerance);
  }
}

bool is_per_rank(const Variable& variable) {
  return variable.options().copies == VariableCopies::per_rank;
}

/// Variables, and a loss whose gradients are what it is fed: the sum of each weight times a slope.
/// The reference has the weights in one list, with each copy of a per-rank variable.
class Problem {
 public:
  void add(const Placement& placement, const Shape& shape, DType dtype = DType::f32,
           VariableCopies copies = VariableCopies::replicated) {
    VariableOptions options{.name = "w" + std::to_string(variables.size()),
                            .placement = placement,
                            .dtype = dtype,
                            .shapes = {shape},
                            .copies = copies};
    do {
      options.values.push_back(draw(dtype, shape));
      std::ranges::copy(numbers_of(options.values.back()), std::back_inserter(first_weights));
    } while (copies == VariableCopies::per_rank && options.values.size() < placement.size());
    variables.emplace_back(std::move(options));
  }

  /// One for each member of each variable. `summed` gets the gradients that the reference needs.
  Tensors draw_slopes(Numbers& summed) {
    Tensors slopes;
    summed.clear();
    for (const Variable& variable : variables) {
      const auto count = static_cast<std::size_t>(variable.shape(0).count());
      for (std::size_t rank = 0; rank < variable.options().placement.size(); ++rank) {
        if (rank == 0 || is_per_rank(variable)) summed.resize(summed.size() + count);
        slopes.push_back(draw(variable.options().dtype, variable.shape(0)));
        const Numbers slope = numbers_of(slopes.back());
        for (std::size_t at = 0; at < count; ++at) summed[summed.size() - count + at] += slope[at];
      }
    }
    return slopes;
  }

  /// The loss is on the first device of the first variable.
  MinimizeOptions add_loss(Sketch& sketch) const {
    MinimizeOptions options;
    const Device first = variables[0].options().placement.devices()[0];
    options.loss = sketch.constant(first, tensor_of(loss_dtype, {}, {0}));
    for (const Variable& variable : variables) {
      const Placement& placement = variable.options().placement;
      const Shape& shape = variable.shape(0);
      const ValueRef slopes = sketch.op("Input", {},
                                        {{"dtype", variable.options().dtype},
                                         {"shape", Integers(shape.begin(), shape.end())},
                                         {"per_member", placement.group() != nullptr}},
                                        placement);
      options.reads.push_back(sketch.state("Read", variable));
      const ValueRef terms = sketch.op("Cast", {sketch.op("Mul", {options.reads.back(), slopes})},
                                       {{"to", loss_dtype}});
      ValueRef part = sketch.op("ReduceSum", {terms}, {{"keepdims", false}});
      for (const Device device : placement.devices()) {
        if (placement.group() != nullptr) part.component = device;
        options.loss = sketch.op("Add", {options.loss, part}, {}, first);
      }
    }
    return options;
  }

  [[nodiscard]] Graph graph(const Group& devices, const Optimizer& optimizer) const {
    Sketch sketch(devices);
    optimizer.minimize(sketch, add_loss(sketch));
    return sketch.finish();
  }

  [[nodiscard]] Values gradients(Runtime& runtime, const Tensors& slopes) const {
    Values gradients;
    auto slope = slopes.begin();
    for (const Variable& variable : variables) {
      const Placement& placement = variable.options().placement;
      Values parts;
      for (const Device device : placement.devices())
        parts.push_back(runtime.value(*slope++, device));
      gradients.push_back(placement.group() == nullptr ? parts[0]
                                                       : call_op("Pack", parts, {}, placement)[0]);
    }
    return gradients;
  }

  [[nodiscard]] Numbers weights(Runtime& runtime) const {
    Numbers all;
    for (const Variable& variable : variables) {
      const Value value = read(runtime, variable);
      for (std::size_t rank = 0; rank < value.placement().size(); ++rank) {
        const Numbers copy = numbers_of(value.get(rank));
        if (rank == 0 || is_per_rank(variable)) {
          all.insert(all.end(), copy.begin(), copy.end());
        } else {
          CHECK(copy == numbers_of(value.get(0)));
        }
      }
    }
    return all;
  }

  std::vector<Variable> variables;
  Numbers first_weights;
  DType loss_dtype = DType::f32;

 private:
  Tensor draw(DType dtype, const Shape& shape) {
    Numbers numbers(static_cast<std::size_t>(shape.count()));
    for (double& number : numbers) number = std::uniform_real_distribution(-1.0, 1.0)(random_);
    return tensor_of(dtype, shape, numbers);
  }

  std::mt19937 random_{7};  // NOLINT(cert-msc*): the tests are to repeat
};

enum class Way { graph, eager, traced };

/// Checks seven steps against the reference, and gives the weights after them.
Numbers check_steps(Problem problem, const OptimizerOptions& options, const Group& devices, Way way,
                    double tolerance) {
  CAPTURE(way);
  Runtime runtime = gpu_runtime({.devices = devices});
  const Optimizer optimizer(problem.variables, options);
  const Graph graph = problem.graph(runtime.devices(), optimizer);
  const auto traced = runtime.function([&](const Values& gradients) { optimizer.step(gradients); });
  Reference reference(options, problem.first_weights);
  for (int step = 0; step < 7; ++step) {
    Numbers summed;
    const Tensors slopes = problem.draw_slopes(summed);
    reference.step(summed);
    if (way == Way::graph) runtime.run(graph, slopes).get();
    if (way == Way::eager) optimizer.step(problem.gradients(runtime, slopes));
    if (way == Way::traced) traced(problem.gradients(runtime, slopes));
  }
  Numbers weights = problem.weights(runtime);
  check_near(weights, reference.weights, tolerance);
  return weights;
}

std::vector<OptimizerOptions> each_option() {
  const RateSchedule cosine{
      .kind = ScheduleKind::cosine, .warmup_steps = 2, .total_steps = 5, .final_factor = 0.2};
  const RateSchedule steps{.kind = ScheduleKind::step, .decay_every = 3, .decay = 0.5};
  return {
      {.kind = Kind::sgd, .rate = 0.1},
      {.kind = Kind::sgd, .rate = 0.1, .schedule = cosine},
      {.kind = Kind::sgd, .rate = 0.1, .schedule = {.warmup_steps = 4}},
      {.kind = Kind::sgd, .rate = 0.1, .weight_decay = 0.3},
      {.kind = Kind::sgd, .rate = 0.1, .clip_norm = 1.5},
      {.kind = Kind::sgd, .rate = 0.1, .clip_norm = 100},
      {.kind = Kind::sgd, .rate = 0.1, .clip_value = 0.4},
      {.kind = Kind::sgd, .rate = 0.1, .schedule = steps, .momentum = 0.9},
      {.kind = Kind::sgd, .rate = 0.1, .momentum = 0.8, .nesterov = true, .weight_decay = 0.1},
      {.kind = Kind::adam},
      {.kind = Kind::adam, .rate = 0.1, .beta1 = 0.7, .beta2 = 0.9, .epsilon = 0.1},
      {.kind = Kind::adam, .rate = 0.1, .beta1 = 0, .beta2 = 0.2, .weight_decay = 0.3},
      {.kind = Kind::adamw, .rate = 0.1, .algorithm = AlgorithmChoice::ring},
      {.kind = Kind::adamw, .rate = 0.1, .schedule = steps, .weight_decay = 0},
      {.kind = Kind::adamw,
       .rate = 0.1,
       .schedule = cosine,
       .weight_decay = 0.3,
       .clip_norm = 1.5,
       .clip_value = 0.3},
  };
}

std::size_t count_of(const Graph& graph, std::string_view op) {
  std::size_t count = 0;
  for (std::size_t index = 0; index < graph.size(); ++index) count += graph.node(index).op == op;
  return count;
}

}  // namespace

TEST_CASE("each kind and option takes the steps of the reference, in graphs and in eager code") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (std::size_t index = 0; index < each_option().size(); ++index) {
    CAPTURE(index, dtype);
    const OptimizerOptions options = each_option()[index];
    Problem problem;
    problem.loss_dtype = dtype;
    for (const Shape& shape : {Shape{2, 3}, Shape{0}, Shape{3}, Shape()})
      problem.add(Group::of_cpus(3), shape, dtype);

    const double tolerance = dtype == DType::f64 ? 1e-13 : 5e-6;
    const Numbers of_graph =
        check_steps(problem, options, Group::of_cpus(3), Way::graph, tolerance);
    const Numbers of_calls =
        check_steps(problem, options, Group::of_cpus(3), Way::eager, tolerance);
    CHECK(check_steps(problem, options, Group::of_cpus(3), Way::traced, tolerance) == of_calls);
    // Only plain SGD rounds otherwise in a graph, where it applies the rate first.
    if (options.kind != Kind::sgd || options.momentum > 0) CHECK(of_graph == of_calls);
  }
}

TEST_CASE("variables may differ in dtype, placement and copies, and share one norm") {
  for (std::size_t index = 0; index < each_option().size(); ++index) {
    CAPTURE(index);
    const Group left("left", {cpu(0), cpu(1), cpu(2)});
    const Group right("right", {cpu(3), cpu(2)});
    Problem problem;
    problem.add(cpu(3), {2});
    problem.add(right, {3}, DType::f64);
    problem.add(left, {4});
    problem.add(left, {2}, DType::f32, VariableCopies::per_rank);
    problem.add(right, {3}, DType::f32, VariableCopies::per_rank);
    problem.add(right, {2}, DType::f32, VariableCopies::undeclared);
    for (const Way way : {Way::graph, Way::eager, Way::traced})
      check_steps(problem, each_option()[index], Group::of_cpus(4), way, 5e-6);
  }
}

TEST_CASE("the steps are the same on GPUs") {
  const Group gpus = of_gpus(2);
  for (std::size_t index = 0; index < each_option().size(); ++index) {
    CAPTURE(index);
    Problem problem;
    problem.add(gpus, {2, 3});
    problem.add(gpus, {3}, DType::f32, VariableCopies::per_rank);
    for (const Way way : {Way::graph, Way::eager})
      check_steps(problem, each_option()[index], gpus, way, 5e-6);
  }
}

TEST_CASE("16-bit variables have f32 state and arithmetic") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  Runtime runtime;
  const Variable weights(
      {.name = "w", .dtype = dtype, .shapes = {{2}}, .values = {tensor_of(dtype, {2}, {1, -2})}});
  const Optimizer adam({weights}, {.rate = 0.25});
  CHECK(adam.state()[0].options().dtype == DType::f32);
  // In f16, the square of the first gradient is 0, as epsilon is, and that of the second infinite.
  adam.step(Values{runtime.value(tensor_of(dtype, {2}, {1e-4, -1024}))});
  CHECK(numbers_of(read(runtime, weights).get()) == Numbers{0.75, -1.75});

  Problem problem;
  problem.add(Group::of_cpus(2), {5}, dtype);
  problem.add(Group::of_cpus(2), {3});
  for (const Kind kind : {Kind::sgd, Kind::adamw}) {
    const OptimizerOptions options{.kind = kind, .rate = 0.1};
    const double tolerance = dtype == DType::f16 ? 0.004 : 0.03;
    CHECK(check_steps(problem, options, Group::of_cpus(2), Way::graph, tolerance) ==
          check_steps(problem, options, Group::of_cpus(2), Way::eager, tolerance));
  }
}

TEST_CASE("the loss's weight, the rate and the progress may be values") {
  const Kind kind = GENERATE(Kind::sgd, Kind::adam);
  Runtime runtime({.cpus = 2});
  Problem problem;
  problem.add(runtime.devices(), {4});
  OptimizerOptions options{.kind = kind, .schedule = {.kind = ScheduleKind::cosine}};
  const Optimizer optimizer(problem.variables, options);
  Sketch sketch(runtime.devices());
  MinimizeOptions minimize = problem.add_loss(sketch);
  minimize.weight = sketch.constant(runtime.devices(), Tensor::scalar(-0.5F));
  minimize.rate = sketch.constant(cpu(1), Tensor::scalar(F16(0.25)));
  minimize.progress = sketch.op("Input", {}, {{"dtype", DType::f32}, {"shape", Integers{}}});
  optimizer.minimize(sketch, minimize);
  const Graph graph = sketch.finish();

  options.rate = 0.25;
  Reference reference(options, problem.first_weights);
  for (const float progress : {0.0F, 0.25F, 0.75F}) {
    Numbers summed;
    Tensors feeds = problem.draw_slopes(summed);
    feeds.push_back(Tensor::scalar(progress));
    runtime.run(graph, feeds).get();
    for (double& gradient : summed) gradient *= -0.5;
    reference.step(summed, progress);
  }
  check_near(problem.weights(runtime), reference.weights, 1e-6);
}

TEST_CASE("an eager step may be given its rate, and works under a parallel device") {
  Runtime runtime({.cpus = 2});
  Problem problem;
  problem.add(cpu(1), {2});
  problem.add(runtime.devices(), {3});
  const Optimizer optimizer(problem.variables);
  Reference reference({.rate = 0.5}, problem.first_weights);
  Numbers summed;
  const Values gradients = problem.gradients(runtime, problem.draw_slopes(summed));
  {
    ParallelDevice parallel(runtime.devices());
    const Scope on_all(parallel);
    optimizer.step(gradients, runtime.value(Tensor::scalar(0.5F)));
  }
  reference.step(summed);
  check_near(problem.weights(runtime), reference.weights, 1e-6);
}

TEST_CASE("the state is named after its variable, and lies as that does") {
  const Variable split({.name = "split",
                        .placement = Group::of_cpus(2),
                        .shapes = {{3}, {2}},
                        .copies = VariableCopies::per_rank,
                        .shares = VariableShares{{5}, {{0}, {3}}}});
  const auto names_of = [](const Optimizer& optimizer) {
    std::string names;
    for (const Variable& variable : optimizer.state()) names += variable.options().name + ' ';
    return names;
  };
  const Optimizer adam({split}, {.name = "a"});
  CHECK(names_of(adam) == "a.split.mean a.split.square a.steps ");
  const VariableOptions& mean = adam.state()[0].options();
  CHECK(mean.placement == split.options().placement);
  CHECK(mean.shapes == split.options().shapes);
  CHECK(mean.copies == VariableCopies::per_rank);
  CHECK(mean.shares == split.options().shares);
  CHECK(adam.state()[2].options().copies == VariableCopies::replicated);

  CHECK(names_of(Optimizer({split}, {.kind = Kind::sgd})).empty());
  CHECK(names_of(Optimizer({split}, {.kind = Kind::sgd, .schedule = {.warmup_steps = 2}})) ==
        "optimizer.steps ");
  const std::vector alike{Variable({.shapes = {{1}}}), Variable({.name = "0", .shapes = {{1}}})};
  CHECK(names_of(Optimizer(alike, {.kind = Kind::sgd, .momentum = 0.9})) ==
        "optimizer.0.velocity optimizer.0.1.velocity ");
}

TEST_CASE("training resumes from a checkpoint on another number of ranks") {
  const Scratch scratch;
  const OptimizerOptions options{.rate = 0.1, .schedule = {.warmup_steps = 5}};
  std::optional<Reference> reference;
  for (const std::size_t ranks : {1, 3, 2}) {
    Runtime runtime({.cpus = ranks});
    Problem problem;
    problem.add(runtime.devices(), {4});
    const Optimizer optimizer(problem.variables, options);
    const Graph graph = problem.graph(runtime.devices(), optimizer);
    CHECK(count_of(graph, "AllReduce") == 1);
    std::vector<Variable> all = optimizer.state();
    all.push_back(problem.variables[0]);
    if (reference) {
      restore_checkpoint(runtime, scratch.path("saved"), all);
    } else {
      reference.emplace(options, problem.first_weights);
    }
    for (int step = 0; step < 2; ++step) {
      Numbers summed;
      runtime.run(graph, problem.draw_slopes(summed)).get();
      reference->step(summed);
    }
    check_near(problem.weights(runtime), reference->weights, 1e-6);
    save_checkpoint(runtime, scratch.path("saved"), all);
  }
}

TEST_CASE("a step for one device passes through a partitioner") {
  const bool splits_state = GENERATE(false, true);
  for (std::size_t index = 0; index < each_option().size(); ++index) {
    CAPTURE(index, splits_state);
    Runtime runtime({.cpus = 3});
    Problem problem;
    problem.add(cpu(0), {4, 2}, DType::f32, VariableCopies::undeclared);
    problem.add(cpu(0), {3}, DType::f32, VariableCopies::undeclared);
    const Optimizer optimizer(problem.variables, each_option()[index]);
    const Graph whole = problem.graph(runtime.devices(), optimizer);
    CHECK(count_of(whole, "AllReduce") == 0);

    Partitioner partitioner{Mesh(runtime.devices())};
    partitioner.mark(problem.variables[0], {{.axis = 0}});
    for (const Variable& state : optimizer.state()) {
      if (splits_state && state.shape(0).rank() == 2) partitioner.mark(state, {{.axis = 0}});
    }
    const Graph sharded = partitioner.shard(whole);
    Reference reference(each_option()[index], problem.first_weights);
    for (int step = 0; step < 3; ++step) {
      Numbers summed;
      runtime.run(sharded, problem.draw_slopes(summed)).get();
      reference.step(summed);
    }
    Sketch reads(runtime.devices());
    const ValueRef flat =
        reads.op("Reshape", {reads.state("Read", problem.variables[0])}, {{"shape", Integers{8}}});
    const ValueRef all = reads.op("Concat", {flat, reads.state("Read", problem.variables[1])},
                                  {{"axis", std::int64_t{0}}});
    const Outputs outputs = runtime.run(partitioner.shard(reads.finish({all}))).get();
    check_near(numbers_of(outputs[0][2].tensor), reference.weights, 5e-6);
  }
}

TEST_CASE("the new nodes have unique, plain names, and sum the last variable's gradient first") {
  const Group all = Group::of_cpus(2);
  Problem problem;
  problem.variables = {Variable({.name = "a:0", .placement = all, .shapes = {{2}}}),
                       Variable({.name = "b@c", .placement = all, .shapes = {{3}}})};
  const Optimizer optimizer(problem.variables, {.clip_norm = 1, .name = "fit"});
  Sketch sketch(all);
  MinimizeOptions options = problem.add_loss(sketch);
  options.origin = "train.yaml:3:1";
  const std::size_t first = sketch.size();
  optimizer.minimize(sketch, options);
  optimizer.minimize(sketch, options);
  std::set<std::string> names;
  Integers summed;
  for (std::size_t index = first; index < sketch.size(); ++index) {
    const NodeOptions node = sketch.node(index);
    CAPTURE(node.name);
    CHECK((node.name.starts_with("fit/") && node.name.find_first_of(":@") == std::string::npos &&
           names.insert(node.name).second && node.origin == options.origin));
    if (node.op == "AllReduce") summed.push_back(sketch.types({index})[0].shape[0]);
  }
  CHECK(summed == Integers{3, 2, 3, 2});
}

TEST_CASE("the compiler makes one pass of each variable's update") {
  const Group devices("devices", {cpu(0), cpu(1), gpu(0), gpu(1)});
  const Group group = GENERATE(Group("cpus", {cpu(0), cpu(1)}), Group("gpus", {gpu(0), gpu(1)}));
  for (std::size_t index = 0; index < each_option().size(); ++index) {
    CAPTURE(index, group.name());
    Problem problem;
    problem.add(group, {123, 457});
    const Optimizer optimizer(problem.variables, each_option()[index]);
    const std::string picture = to_dot(problem.graph(devices, optimizer), GraphForm::optimized);
    CAPTURE(picture);
    // The all-reduce and the update are the only nodes of the optimiser that have the full shape.
    int passes = 0;
    std::istringstream lines(picture);
    for (std::string line; std::getline(lines, line);) {
      if (line.find("optimizer/w0/") != std::string::npos &&
          line.find("123,457") != std::string::npos)
        ++passes;
    }
    CHECK(passes == 2);
  }
}

TEST_CASE("options and variables that cannot be are refused by name") {
  const Variable weights({.name = "w", .shapes = {{2}}});
  const auto check = [](std::vector<Variable> variables, const OptimizerOptions& options,
                        std::string_view words) {
    check_error(status_of([&] { Optimizer(std::move(variables), options); }),
                Code::invalid_argument, {"Optimizer \"", words});
  };
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const std::vector<std::pair<OptimizerOptions, std::string_view>> mistakes{
      {{.rate = -1}, "rate is -1"},
      {{.rate = nan}, "rate is nan"},
      {{.schedule = {.warmup_steps = -1}}, "warmup_steps is -1"},
      {{.schedule = {.total_steps = 5}}, "total_steps is only for the schedule cosine"},
      {{.schedule = {.decay = 0.5}}, "decay is only for the schedule step"},
      {{.schedule = {.kind = ScheduleKind::step}}, "needs decay_every"},
      {{.momentum = 0.9}, "momentum is only for sgd"},
      {{.kind = Kind::sgd, .nesterov = true}, "nesterov needs a momentum"},
      {{.kind = Kind::sgd, .beta1 = 0.5}, "beta1 is only for adam"},
      {{.beta1 = nan}, "beta1 is nan"},
      {{.beta2 = 1}, "beta2 is 1"},
      {{.epsilon = -1}, "epsilon is -1"},
      {{.weight_decay = -1}, "weight_decay is -1"},
      {{.clip_norm = -1}, "clip_norm is -1"},
      {{.clip_value = nan}, "clip_value is nan"},
      {{.name = "a:b"}, "its name"}};
  for (const auto& [options, words] : mistakes) check({weights}, options, words);
  check({}, {}, "no variable");
  check({weights, weights}, {}, "\"w\" is given twice");
  check({counter("n", cpu(0))}, {}, "\"n\" holds i64");
  check({Variable({.name = "r", .shapes = {{1}}, .is_reshapable = true})}, {}, "is reshapable");
}

TEST_CASE("minimize refuses reads and scalars that do not fit") {
  const Group all = Group::of_cpus(2);
  Problem problem;
  problem.add(all, {2});
  problem.add(all, {2});
  Sketch sketch(all);
  const MinimizeOptions right = problem.add_loss(sketch);
  MinimizeOptions wrong = right;
  const auto check = [&](std::string_view words, const OptimizerOptions& options = {}) {
    wrong.origin = "f.yaml:1:2";
    const Status status =
        status_of([&] { Optimizer(problem.variables, options).minimize(sketch, wrong); });
    check_error(status, Code::invalid_argument, {words});
    CHECK(status.message().rfind("f.yaml:1:2: ") == 0);
    wrong = right;
  };
  check("needs total_steps", {.schedule = {.kind = ScheduleKind::cosine}});
  wrong.reads.pop_back();
  check("it has 2 variables, but is given 1 read");
  std::ranges::reverse(wrong.reads);
  check("is not a Read of variable \"w0\"");
  wrong.reads[1].component = cpu(1);
  check("its Read is on cpu:1");
  wrong.rate = right.reads[0];
  check("the rate is f32[2]");
  wrong.loss = sketch.constant(all, integer(1));
  check("gradients need a float dtype", {.kind = Kind::sgd});
  CHECK(count_of(sketch.finish(), "AssignAdd") == 0);
}

TEST_CASE("an eager step with a gradient that does not fit changes nothing") {
  Runtime runtime({.cpus = 2});
  Runtime other({.cpus = 2});
  Problem problem;
  problem.add(runtime.devices(), {2});
  problem.add(runtime.devices(), {2});
  const Optimizer optimizer(problem.variables);
  const Tensor slope = Tensor::of<float>({2}, {1, 2});
  const Value right = runtime.value(slope, runtime.devices());
  const auto check = [&](const Values& gradients, std::string_view words) {
    check_error(status_of([&] { optimizer.step(gradients); }), Code::invalid_argument,
                {"optimizer_test.cpp:", words});
  };
  check({}, "is given 0 gradients");
  check({runtime.value(slope), right}, "its gradient is on cpu:0");
  check({runtime.value(Tensor::scalar(1.0F), runtime.devices()), right}, "its gradient is f32[]");
  check({cast(right, DType::f64), right}, "its gradient is f64[2]");
  check({right, other.value(slope, other.devices())}, "runtime");
  CHECK(problem.weights(runtime) == problem.first_weights);
  CHECK(values_of<std::int64_t>(read(runtime, optimizer.state().back()).get(0))[0] == 0);
}

}  // namespace rondo::test
