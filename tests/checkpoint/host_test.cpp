#include <array>

#include "card/simulated_driver.hpp"
#include "core/same_bits.hpp"
#include "files/safetensors.hpp"
#include "jobs.hpp"
#include "rondo/checkpoint.hpp"
#include "rondo/ops.hpp"
#include "runtime/engine.hpp"

namespace rondo::test {
namespace {

Future<Outputs> run_nodes(Runtime& runtime, const std::vector<NodeOptions>& nodes) {
  GraphBuilder builder(runtime.devices());
  for (const NodeOptions& node : nodes) builder.add(node);
  builder.output({nodes.size() - 1});
  return runtime.run(std::move(builder).build());
}

Future<Outputs> read_variable(Runtime& runtime, const Variable& variable) {
  return run_nodes(runtime, {{.op = "Read", .attributes = {{"variable", variable}}}});
}

bool holds(Runtime& runtime, const Variable& variable, const Tensors& expected) {
  return std::ranges::equal(read_variable(runtime, variable).get()[0], expected, same_bits,
                            &Component::tensor);
}

Variable variable_with(const std::string& name, const Placement& placement, const Tensors& values) {
  VariableOptions options{name, placement, values[0].dtype(), {}, values};
  for (const Tensor& value : values) options.shapes.push_back(value.shape());
  return Variable(options);
}

Variable without_values(const Variable& variable) {
  VariableOptions options = variable.options();
  options.values.clear();
  return Variable(options);
}

TEST_CASE("variables of any name come back, on CPUs and on GPUs") {
  const Scratch scratch;
  RuntimeOptions options{.cpus = 2};
  if (GENERATE(false, true)) options.cards = {{cpu(0), 0}, {cpu(1), 0}};
  const GpuSetting cards{stress::make_threaded_driver(
      1, {}, [](Code code, const char* message) { throw Error(code, message); })};
  Runtime runtime =
      Engine::wrap(std::make_shared<Engine>(options, nullptr, CollectiveTuning{}, cards));
  std::vector<Variable> saved;
  std::vector<Variable> blank;
  for (const char* name : {"", "w", "w@0", "__metadata__", "\"\n\xff"}) {
    const auto number = static_cast<float>(saved.size());
    saved.push_back(variable_with(
        name, runtime.devices(), {Tensor::scalar(number), Tensor::of<float>({1, 2}, {number, 9})}));
  }
  saved.push_back(variable_with("empty", cpu(1), {Tensor(DType::bf16, {0, 3})}));
  std::ranges::transform(saved, std::back_inserter(blank), without_values);
  save_checkpoint(runtime, scratch.path("saved"), saved, ~std::uint64_t{0});
  CHECK(restore_checkpoint(runtime, scratch.path("saved"), blank) == ~std::uint64_t{0});
  for (std::size_t index = 0; index < saved.size(); ++index)
    CHECK(holds(runtime, blank[index], saved[index].options().values));
}

TEST_CASE("copies that differ need as many members, and a refusal changes nothing") {
  const Scratch scratch;
  const std::string path = scratch.path("saved");
  Runtime runtime({.cpus = 3});
  const Group two = Group::of_cpus(2);
  const Tensor zero = Tensor::scalar(0.0);
  const Tensor one = Tensor::scalar(1.0);
  const Variable differing = variable_with("b", two, {zero, Tensor::scalar(-0.0)});
  save_checkpoint(runtime, path, {variable_with("a", two, {zero, zero}), differing});
  const TensorFile file = read_safetensors(path);
  CHECK(file.tensors.size() == 3);
  CHECK((file.tensors.contains("a") && file.tensors.contains("b@1")));

  const Variable a = variable_with("a", runtime.devices(), {one});
  const auto check = [&](const Variable& b, Code code, std::string_view cause) {
    check_error(status_of([&] { restore_checkpoint(runtime, path, {a, b}); }), code, {cause});
    CHECK(holds(runtime, a, {one, one, one}));
  };
  check(variable_with("b", runtime.devices(), {one}), Code::failed_precondition, "2 copies");
  check(variable_with("b", two, {Tensor::scalar(1)}), Code::failed_precondition, "i32[] here");
  check(variable_with("b", two, {one.reshaped({1})}), Code::failed_precondition, "f64[1] here");
  check(variable_with("a", two, {one}), Code::invalid_argument, "two variables");
  restore_checkpoint(runtime, path, {a, differing});
  CHECK(holds(runtime, a, {zero, zero, zero}));
  check_error(status_of([&] { restore_checkpoint(runtime, scratch.path("none"), {a}); }),
              Code::not_found);
}

TEST_CASE("a variable comes back with a new shape, or uninitialised") {
  const Scratch scratch;
  Runtime runtime({.cpus = 1});
  const VariableOptions options{.name = "grown", .shapes = {{1}}, .is_reshapable = true};
  const Variable grown(options);
  const Variable unset = variable_with("unset", cpu(0), {Tensor::scalar(1)});
  const Tensor value = Tensor::of<float>({1, 3}, {1, 2, 3});
  // The save must wait for it.
  const Future<Outputs> pending = run_nodes(
      runtime, {{.op = "Constant", .attributes = {{"dtype", DType::f32}, {"value", value}}},
                {.op = "Assign",
                 .inputs = {{0}},
                 .attributes = {{"variable", grown}, {"validate_shape", false}}}});
  save_checkpoint(runtime, scratch.path("saved"), {grown, without_values(unset)});
  const Variable again(options);
  restore_checkpoint(runtime, scratch.path("saved"), {again, unset});
  CHECK(holds(runtime, again, {value}));
  check_error(read_variable(runtime, unset).wait(), Code::failed_precondition, {"not initialised"});
}

TEST_CASE("a variable that a failed run has spoilt is not saved, and a restore mends it") {
  const Scratch scratch;
  const std::string path = scratch.path("saved");
  Runtime runtime({.cpus = 2});
  const Tensor pair = Tensor::of<int>({2}, {1, 2});
  const Variable variable({"v", runtime.devices(), DType::i32, {{2}}, {pair}, true});
  save_checkpoint(runtime, path, {variable});
  const std::string before = scratch.read("saved");
  VariableCopy& copy = Engine::of(runtime).actor(cpu(1)).copy_of(variable);
  {
    const std::lock_guard lock(copy.mutex);
    copy.damage = {Code::failed_precondition, "was spoilt"};
  }
  check_error(status_of([&] { save_checkpoint(runtime, path, {variable}); }),
              Code::failed_precondition, {"\"v\" was spoilt"});
  CHECK(scratch.read("saved") == before);
  restore_checkpoint(runtime, path, {variable});
  CHECK(holds(runtime, variable, {pair, pair}));
}

TEST_CASE("random numbers go on after a restore, and a save does not move them") {
  const Scratch scratch;
  const Variable variable = variable_with("v", cpu(0), {Tensor::scalar(1)});
  const auto draw = [](Runtime& runtime) {
    const NodeOptions random{.op = "RandomUniform",
                             .attributes = {{"dtype", DType::f32}, {"shape", Integers{8}}}};
    return std::array{run_nodes(runtime, {random}).get()[0][0].tensor,
                      random_uniform(runtime, {8}).get(0)};
  };
  Runtime alone({.cpus = 1});
  Runtime saving({.cpus = 1});
  Runtime restored({.cpus = 1});
  draw(alone);
  draw(saving);
  save_checkpoint(saving, scratch.path("saved"), {variable});
  restore_checkpoint(restored, scratch.path("saved"), {variable});
  const auto expected = draw(alone);
  CHECK(std::ranges::equal(draw(saving), expected, same_bits));
  CHECK(std::ranges::equal(draw(restored), expected, same_bits));
}

}  // namespace
}  // namespace rondo::test
