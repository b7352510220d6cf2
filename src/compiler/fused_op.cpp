#include "compiler/fused_op.hpp"

#include <boost/container/small_vector.hpp>
#include <set>

#include "compiler/fused_gpu_kernel.hpp"
#include "core/fail.hpp"
#include "graph/inference.hpp"
#include "op/hooks.hpp"
#include "op/rules.hpp"
#include "op/tile_loop.hpp"

namespace rondo {
namespace {

std::vector<TensorType> fused_results(const Fusion& fusion, const Inference& node) {
  const std::vector<TensorType> types = infer_parts(fusion, node.inputs, node.rank);
  std::vector<TensorType> results;
  for (std::size_t part = 0; part < fusion.parts.size(); ++part) {
    if (fusion.is_result(part)) results.push_back(types[fusion.inputs + part]);
  }
  return results;
}

double cost_of_an_element(const Node& part, const Inference& member, DType dtype) {
  std::vector<TensorType> scalars;
  for (const TensorType& input : member.inputs) scalars.push_back({input.dtype, {}});
  const TensorType result{dtype, {}};
  return cost_of(*part.op, MemberInference(part, 0, std::move(scalars)), {&result, 1});
}

// The kernel's arrays are the node's inputs, each variable's old and new value, and then, unless
// the last part writes a variable, the product if there is one and the result of the last loop.
class FusedKernel {
 public:
  FusedKernel(std::shared_ptr<const Fusion> fusion, std::span<const TensorType> inputs)
      : fusion_(std::move(fusion)), variables_(*fusion_), places_(fusion_->inputs) {
    const std::vector<Node>& parts = fusion_->parts;
    last_reads_.resize(fusion_->inputs + parts.size());
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const Node& part = parts[index];
      for (const ValueRef& input : part.inputs) last_reads_[input.node] = index;
      if (const auto& make = hooks_of(*part.op).product) {
        product_ = make((product_part_ = &part)->attributes, part.inputs.size());
      }
    }
    if (const auto& make = hooks_of(*parts.back().op).reduction)
      reduction_ = make(parts.back().attributes);
    arrays_ =
        fusion_->inputs + (variables_.size() == 0 ? 1 + (product_ ? 1 : 0) : 2 * variables_.size());
    for (std::size_t input = 0; input < fusion_->inputs; ++input) places_[input] = input;
    infer_parts(*fusion_, inputs, 0,
                [&](const Node& part, const Inference& member, const TensorType& result) {
                  places_.push_back(add_part(part, member, result.dtype));
                });
  }

  void operator()(KernelContext& context) const {
    Arrays arrays;
    for (std::size_t input = 0; input < fusion_->inputs; ++input)
      arrays.emplace_back(context.input(input));
    if (product_) return multiply(context, arrays);
    if (reduction_) return reduce(context, arrays);
    if (variables_.size() > 0) return update(context, arrays);
    const Tensor& result = context.allocate_result_in_place(0);
    arrays.emplace_back(result);
    run(context, loop_over(arrays, result.shape()));
  }

 private:
  using Arrays = boost::container::small_vector<TileArray, 16>;

  // Gives the place of the part's value.
  std::size_t add_part(const Node& part, const Inference& member, DType dtype) {
    const std::size_t index = places_.size() - fusion_->inputs;
    if (&part == product_part_) return arrays_ - 2;
    if (hooks_of(*part.op).reduction) return arrays_ - 1;
    std::vector<std::size_t> operands;
    operands.reserve(part.inputs.size());
    for (const ValueRef& input : part.inputs) operands.push_back(places_[input.node]);
    // A register that is read for the last time may take the result, if that is as wide.
    for (const ValueRef& input : part.inputs) {
      if (last_reads_[input.node] == index && places_[input.node] >= arrays_)
        free_.insert({register_widths_[places_[input.node] - arrays_], places_[input.node]});
    }
    if (!part.variable) {
      const bool is_last = index + (reduction_ ? 2 : 1) == fusion_->parts.size();
      if (is_last) loop_dtype_ = dtype;
      nanoseconds_each_ += cost_of_an_element(part, member, dtype);
      return emit(part.op->element_loop(member), operands,
                  is_last ? arrays_ - 1 : take_register(dtype));
    }
    const std::size_t old_value = fusion_->inputs + 2 * variables_.index_of(part);
    if (part.writes_variable()) {
      const std::optional<Arithmetic> update = hooks_of(*part.op).update;
      if (!update) return emit(copy_loop(dtype), operands, old_value + 1);
      return emit(arithmetic_loop(*update, dtype), {old_value, operands[0]}, old_value + 1);
    }
    // The new value mostly lies over the old one.
    if (last_reads_[places_.size()] <= variables_.writer_of(variables_.index_of(part)))
      return old_value;
    return emit(copy_loop(dtype), {old_value}, take_register(dtype));
  }

  std::size_t take_register(DType dtype) {
    const auto found = free_.lower_bound({size_of(dtype), 0});
    if (found != free_.end() && found->first == size_of(dtype))
      return free_.extract(found).value().second;
    register_widths_.push_back(size_of(dtype));
    return arrays_ + register_widths_.size() - 1;
  }

  std::size_t emit(ElementLoop loop, const std::vector<std::size_t>& operands, std::size_t target) {
    Instruction& step = instructions_.emplace_back(Instruction{loop, {}, std::uint8_t(target)});
    for (std::size_t index = 0; index < operands.size(); ++index)
      step.operands.at(index) = static_cast<std::uint8_t>(operands[index]);
    return target;
  }

  [[nodiscard]] TileLoop loop_over(const Arrays& arrays, const Shape& shape) const {
    return {instructions_,
            {arrays.data(), arrays.size()},
            shape,
            register_widths_.size(),
            register_widths_.empty() ? 1 : std::ranges::max(register_widths_)};
  }

  void run(KernelContext& context, const TileLoop& loop) const {
    context.shard(loop.shape.count(), nanoseconds_each_,
                  [&](std::int64_t begin, std::int64_t end) { loop.run(begin, end); });
  }

  void update(KernelContext& context, Arrays& arrays) const {
    variables_.update(context, [&](std::span<const Tensor* const> old, std::span<Tensor> updated) {
      for (std::size_t index = 0; index < updated.size(); ++index)
        arrays.insert(arrays.end(), {*old[index], updated[index]});
      run(context, loop_over(arrays, updated[0].shape()));
    });
  }

  void multiply(KernelContext& context, Arrays& arrays) const {
    const TensorType type = product_type(*product_part_, context);
    const Tensor& result = context.allocate_result(0);
    Tensor product = type == result.type() ? result : context.allocate(type.dtype, type.shape);
    // No loop reads the factors, which need not broadcast to the result.
    std::fill_n(arrays.begin(), product_part_->inputs.size(), TileArray(result));
    arrays.insert(arrays.end(), {product, result});
    const TileLoop loop = loop_over(arrays, result.shape());
    const bool is_broadcast = product.count() != result.count();
    product_(context, product, [&](std::int64_t first, std::int64_t count) {
      if (!is_broadcast) loop.run(first, first + count);
    });
    if (is_broadcast) run(context, loop);
  }

  void reduce(KernelContext& context, Arrays& arrays) const {
    TensorType type{loop_dtype_, {}};
    for (const TileArray& array : arrays)
      type.shape = broadcast_shapes(type.shape, array.type->shape);
    arrays.emplace_back(nullptr, type);
    const TileLoop loop = loop_over(arrays, type.shape);
    const auto read = [&](std::int64_t first, std::int64_t count, std::byte* out) {
      loop.run(first, first + count, out);
    };
    reduction_(context, {type, read, nanoseconds_each_});
  }

  std::shared_ptr<const Fusion> fusion_;
  FusedVariables variables_;
  const Node* product_part_ = nullptr;
  OpHooks::ProductKernel product_;
  OpHooks::ReductionKernel reduction_;
  std::size_t arrays_ = 0;
  std::vector<Instruction> instructions_;
  std::vector<std::size_t> register_widths_;
  DType loop_dtype_ = DType::f32;
  double nanoseconds_each_ = 0.1;

  // For while the kernel is being made. `places_` and `last_reads_` are by value: the inputs, and
  // then the parts.
  std::vector<std::size_t> places_;
  std::vector<std::size_t> last_reads_;
  /// Registers, by their widths.
  std::set<std::pair<std::size_t, std::size_t>> free_;
};

void call_as_last_part(const Kernel& kernel, const Fusion& fusion, KernelContext& context) try {
  kernel(context);
} catch (...) {
  const Node& last = fusion.parts.back();
  throw Error(failure_of(last, last.placement.devices()[context.rank()], caught_status()));
}

}  // namespace

std::shared_ptr<const OpDefinition> fused_op(const std::shared_ptr<const Fusion>& fusion,
                                             std::span<const TensorType> inputs,
                                             std::optional<GpuChain> chain) {
  const Node& last = fusion->parts.back();
  OpDefinition op{.min_inputs = fusion->inputs,
                  .max_inputs = fusion->inputs,
                  .is_prompt = true,
                  .is_pure = !last.variable,
                  .never_aliases = !hooks_of(*last.op).reduction};
  for (const Node& part : fusion->parts) op.name += (op.name.empty() ? "" : "+") + part.op_name();
  std::vector<DType> dtypes;
  for (const TensorType& result : fused_results(*fusion, {last.attributes, inputs}))
    dtypes.push_back(result.dtype);
  op.dtype_rule = [dtypes](const Inference&) { return dtypes; };
  op.shape_rule = [fusion](const Inference& node, std::span<TensorType> results) {
    std::ranges::copy(fused_results(*fusion, node), results.begin());
  };
  op.cost = [fusion](const Inference& node, std::span<const TensorType>) {
    double total = 0;
    infer_parts(*fusion, node.inputs, node.rank,
                [&](const Node& part, const Inference& member, const TensorType& result) {
                  total += 4 + cost_of(*part.op, member, {&result, 1});
                });
    return total;
  };
  const auto add_kernel = [&](DeviceKind kind, Kernel kernel) {
    const auto shared = std::make_shared<const Kernel>(std::move(kernel));
    op.kernels.push_back({kind, {dtypes[0]}, [fusion, shared](const Attributes&) -> Kernel {
                            return [fusion, shared](KernelContext& context) {
                              call_as_last_part(*shared, *fusion, context);
                            };
                          }});
  };
  add_kernel(DeviceKind::cpu, FusedKernel(fusion, inputs));
  if (chain) add_kernel(DeviceKind::gpu, fused_gpu_kernel(fusion, std::move(*chain)));
  return std::make_shared<const OpDefinition>(std::move(op));
}

}  // namespace rondo
