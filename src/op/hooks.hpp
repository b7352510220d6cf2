// What passes can do with some of the built-in ops, beyond what they can with any op.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "op/vector/loops.hpp"
#include "rondo/op.hpp"

namespace rondo::work {
enum class Function : std::uint8_t;
}

namespace rondo {

struct BodyCall;

/// What the runtime gives a built-in kernel, beyond what it gives every kernel.
class BuiltinContext : public KernelContext {
 public:
  static BuiltinContext& of(KernelContext& context) noexcept {
    return static_cast<BuiltinContext&>(context);
  }

  /// As `variable`, for a fused node: its variables count in the order of their first parts.
  [[nodiscard]] virtual Tensor& variable_at(std::size_t index) = 0;
  /// Whether the memory limit leaves ample room to keep that much, which only saves time.
  [[nodiscard]] virtual bool can_spare(std::size_t bytes) const noexcept = 0;
  /// In place of giving its results: has a graph run once the kernel has returned, and then the
  /// rest of the kernel. No thread is held meanwhile. See op/body_call.hpp.
  virtual void call_body(BodyCall&& call) = 0;

 protected:
  ~BuiltinContext() = default;
};

/// A tensor, or the elements of one that are computed only as they are read.
class LazyTensor {
 public:
  using Read = FunctionRef<void(std::int64_t first, std::int64_t count, std::byte* out)>;

  /// Both constructors keep references to their arguments.
  LazyTensor(const Tensor& tensor) noexcept : type(tensor.type()), tensor_(&tensor) {}
  LazyTensor(const TensorType& its_type, Read reader, double cost) noexcept
      : type(its_type), read(reader), nanoseconds_each(cost) {}

  /// All the elements, in memory.
  [[nodiscard]] Tensor whole(KernelContext& context) const {
    if (!read) return *tensor_;
    Tensor all = context.allocate(type.dtype, type.shape);
    context.shard(all.count(), nanoseconds_each, [&](std::int64_t begin, std::int64_t end) {
      (*read)(begin, end - begin, all.mutable_data() + begin * std::int64_t(size_of(type.dtype)));
    });
    return all;
  }

  const TensorType& type;
  /// Empty for a tensor. Many threads may call it at once.
  const std::optional<Read> read;
  const double nanoseconds_each = 0;

 private:
  const Tensor* tensor_ = nullptr;
};

/// Is told of each run of a result's elements that is finished, while that is still in the cache.
using OnFinished = FunctionRef<void(std::int64_t first, std::int64_t count)>;

/// What a product on a GPU may do to its result before it stores that.
struct Epilogue {
  /// The bias is added as by `Add`, and leaves the product's shape as it is.
  const Tensor* bias = nullptr;
  bool has_relu = false;
};

/// The kernels here give the bits of the op's own, and are for CPUs unless they say otherwise.
struct OpHooks {
  using ProductKernel = std::function<void(KernelContext&, Tensor& out, OnFinished)>;
  /// Gives false, and queues nothing, if it cannot take the epilogue. It takes an empty one.
  using GpuProductKernel = std::function<bool(KernelContext&, Tensor& out, const Epilogue&)>;
  using ReductionKernel = std::function<void(KernelContext&, const LazyTensor& input)>;

  /// For a matrix product of that many of the context's first inputs. Passes may give such a node
  /// the flags "transA" and "transB", and "packs" if its second input is worth packing for good.
  std::function<ProductKernel(const Attributes&, std::size_t inputs)> product{};
  std::function<GpuProductKernel(const Attributes&, std::size_t inputs)> gpu_product{};
  /// Whether the product is a convolution, which takes no flags for transposes, and decides for
  /// itself whether its weights are worth packing.
  bool is_convolution = false;
  std::function<ReductionKernel(const Attributes&)> reduction{};
  /// What a GPU computes for each element of an elementwise op, or of an update.
  std::optional<work::Function> gpu_function{};
  bool is_cast = false;
  /// How many of its first inputs are in the host's memory, even for a kernel on a GPU.
  std::size_t host_inputs = 0;
  /// Whether the node swaps the last two axes of its input, and does nothing else.
  std::function<bool(const Inference&)> transposes_matrices{};
  /// Whether the op is a state op that reads, replaces or updates all the elements of its variable
  /// alike, and the arithmetic of an update.
  bool is_elementwise_state = false;
  std::optional<Arithmetic> update{};
  /// Whether the op is a state op that writes to a part of its variable.
  bool writes_part = false;
  /// Whether the node gives a tensor that is one of its attributes, and so the same one each time.
  std::function<bool(const Inference&, const TensorType& result)> gives_attribute{};
};

inline const OpHooks& hooks_of(const OpDefinition& op) noexcept {
  static const OpHooks none;
  return op.hooks ? *op.hooks : none;
}

inline std::shared_ptr<const OpHooks> with_hooks(OpHooks hooks) {
  return std::make_shared<const OpHooks>(std::move(hooks));
}

}  // namespace rondo
