// A node is proposed at random, and kept if the builder takes it.

#include "passes/tensor_program.hpp"

#include <array>

#include "lowering.hpp"
#include "random.hpp"
#include "rondo/status.hpp"

namespace rondo::stress {
namespace {

class TensorProgramGenerator {
 public:
  explicit TensorProgramGenerator(std::uint64_t seed)
      : random_(seed),
        devices_(Group::of_cpus(random_.pick({1U, 1U, 2U, 3U}))),
        builder_(devices_, "tensors", builtin_ops()),
        dtype_(random_.pick(
            {DType::f32, DType::f32, DType::f32, DType::f64, DType::bf16, DType::i32})),
        // A few are large enough for several tiles, and for packed weights.
        width_(random_.one_in(24) ? 130 : random_.pick({1, 3, 8, 21})),
        rows_(random_.pick({1, 2, 5, 37})),
        is_symbolic_(random_.one_in(2)) {}

  TensorProgram generate() && {
    for (int left = 2; left > 0; --left) {
      const Integers shape{is_symbolic_ ? unknown_extent : rows_, width_};
      add("Input", {}, {{"dtype", dtype_}, {"shape", shape}, {"per_member", true}});
    }
    for (std::size_t left = random_.below(4); left > 0; --left) add_variable();
    for (std::int64_t left = random_.between(2, 24); left > 0; --left) try_to_add();
    // What is neither read nor an output is dead, unless it can fail.
    for (const ValueRef& value : values_) {
      if (random_.one_in(is_read_[value.node] ? 12 : 1) && !random_.one_in(5))
        builder_.output(value);
    }
    GraphBuilder reader(devices_, "state", builtin_ops());
    for (const Variable& variable : variables_)
      reader.output(reader.add({.op = "Read", .attributes = {{"variable", variable}}}));
    std::vector<Tensors> feeds(3);
    for (Tensors& run : feeds) {
      const bool is_other = is_symbolic_ && random_.one_in(2);
      const std::int64_t rows = is_other ? random_.pick({0, 1, 4, 70}) : rows_;
      // One input may broadcast to the other.
      const std::int64_t second_rows = is_symbolic_ && random_.one_in(6) ? 1 : rows;
      while (run.size() < 2 * devices_.size())
        run.push_back(tensor({run.size() < devices_.size() ? rows : second_rows, width_}));
    }
    return {std::move(builder_).build(), std::move(reader).build(), std::move(feeds)};
  }

 private:
  Tensor tensor(const Shape& shape) {
    Tensor made(dtype_, shape);
    visit_dtype(dtype_, [&]<class T>(std::type_identity<T>) {
      for (T& element : made.mutable_elements<T>())
        element = static_cast<T>(static_cast<float>(random_.between(-3000, 3000)) / 997);
    });
    return made;
  }

  Shape any_shape() {
    return random_.pick<Shape>(
        {{}, {width_}, {rows_, 1}, {rows_, width_}, {rows_, width_}, {width_, width_}});
  }

  void add_variable() {
    const Shape shape = random_.pick<Shape>({{rows_, width_}, {rows_, width_}, {width_, width_}});
    variables_.emplace_back(VariableOptions{.name = "v" + std::to_string(variables_.size()),
                                            .placement = devices_,
                                            .dtype = dtype_,
                                            .shapes = {shape},
                                            .values = {tensor(shape)},
                                            .copies = VariableCopies::per_rank});
  }

  ValueRef add(const char* op, const std::vector<ValueRef>& inputs, Attributes attributes = {}) {
    NodeOptions node{.name = "n" + std::to_string(builder_.size()),
                     .op = op,
                     .inputs = inputs,
                     .attributes = std::move(attributes),
                     .placement = devices_};
    if (!values_.empty() && random_.one_in(24)) node.after = {random_.pick(values_)};
    const ValueRef result = builder_.add(std::move(node));
    is_read_.push_back(false);
    for (const ValueRef& input : inputs) is_read_[input.node] = true;
    if (builder_.types(result)[0].dtype == dtype_) values_.push_back(result);
    return result;
  }

  ValueRef constant(const Tensor& value) {
    return add("Constant", {}, {{"dtype", value.dtype()}, {"value", value}});
  }

  // Mostly a recent one, which makes chains.
  ValueRef operand() {
    if (random_.one_in(6)) return constant(tensor(any_shape()));
    if (!variables_.empty() && random_.one_in(5)) return state("Read", {});
    ValueRef value = random_.one_in(2) ? values_.back() : random_.pick(values_);
    if (random_.one_in(40)) value.component = devices_[random_.below(devices_.size())];
    return value;
  }

  ValueRef state(const char* op, const std::vector<ValueRef>& inputs, Attributes attributes = {}) {
    attributes.set("variable", random_.pick(variables_));
    return add(op, inputs, std::move(attributes));
  }

  ValueRef factor() {
    const ValueRef matrix = random_.one_in(2) ? constant(tensor({width_, width_})) : operand();
    return random_.one_in(3) ? add("Transpose", {matrix}) : matrix;
  }

  void add_update() {
    if (variables_.empty()) return;
    if (!random_.one_in(6))
      return void(state(random_.pick({"Assign", "AssignAdd", "AssignSub"}), {operand()}));
    const ValueRef start = constant(Tensor::scalar(random_.between(0, 1)));
    state("AssignSlice",
          {add("Slice", {operand()}, {{"starts", Integers{0}}, {"ends", Integers{1}}}), start});
  }

  // As an optimiser does, it keeps a value in one variable and uses it for another.
  void add_step() {
    if (variables_.size() < 2) return;
    const ValueRef mean = add("Add", {state("Read", {}), operand()});
    state("Assign", {mean});
    state("AssignSub", {add("Mul", {mean, operand()})});
  }

  void add_node() {
    const std::size_t choice = random_.below(24);
    if (choice < 7) {
      add(random_.pick({"Add", "Add", "Sub", "Sub", "Mul", "Mul", "Max", "Div"}),
          {operand(), operand()});
    } else if (choice < 10) {
      add(random_.pick({"Neg", "Abs", "Relu", "Tanh", "Sigmoid", "Floor", "Identity"}),
          {operand()});
    } else if (choice == 10) {
      add("Where", {add("Less", {operand(), operand()}), operand(), operand()});
    } else if (choice == 11) {
      const DType other = random_.pick({DType::f16, DType::f64, DType::i8, DType::boolean});
      add("Cast", {add("Cast", {operand()}, {{"to", other}})}, {{"to", dtype_}});
    } else if (choice < 14) {
      add(random_.pick({"ReduceSum", "ReduceMean", "ReduceMax"}), {operand()},
          {{"axes", random_.pick<Integers>({{}, {0}, {-1}})}});
    } else if (choice == 14) {
      add("MatMul", {random_.one_in(4) ? factor() : operand(), factor()});
    } else if (choice == 15) {
      add("Gemm", {operand(), factor(), operand()}, {{"transB", random_.one_in(2)}});
    } else if (choice < 18) {
      for (const ValueRef& value : std::array{operand(), operand()})
        add("AllReduce", {value},
            {{"algorithm", std::string(random_.pick({"auto", "auto", "ring"}))}});
    } else if (choice == 18) {
      const NodeOptions twin = builder_.node(random_.pick(values_).node);
      if (twin.op != "Input") add(twin.op.c_str(), twin.inputs, twin.attributes);
    } else if (choice == 19) {
      if (random_.one_in(4)) add("Assert", {add("Less", {operand(), operand()})});
    } else if (choice == 20) {
      add_step();
    } else {
      add_update();
    }
  }

  void try_to_add() try { add_node(); } catch (const Error&) {
    // This is ignored: the types did not fit, and the next proposal may do better.
  }

  Random random_;
  Group devices_;
  GraphBuilder builder_;
  DType dtype_;
  std::int64_t width_;
  std::int64_t rows_;
  bool is_symbolic_;
  std::vector<Variable> variables_;
  /// The values of `dtype_`.
  std::vector<ValueRef> values_;
  std::vector<bool> is_read_;
};

}  // namespace

TensorProgram generate_tensor_program(std::uint64_t seed) {
  return TensorProgramGenerator(seed).generate();
}

}  // namespace rondo::stress
