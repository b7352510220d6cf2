// What a kernel sees while it runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "rondo/attributes.hpp"
#include "rondo/export.h"
#include "rondo/function_ref.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

template <class T>
class Future;

/// What a kernel reads and gives. Valid for one call of the kernel. Inputs have passed the op's
/// rules by then, so their dtypes and shapes need no second check. Only the thread that was given
/// it may call it: the body of a `shard` works on memory that the kernel got beforehand.
class RONDO_API KernelContext {
 public:
  [[nodiscard]] virtual std::size_t input_count() const noexcept = 0;
  [[nodiscard]] virtual const Tensor& input(std::size_t index) const noexcept = 0;

  /// What the op's rules gave for these inputs.
  [[nodiscard]] virtual const TensorType& result_type(std::size_t index) const noexcept = 0;

  /// Makes a result, with unset elements. A kernel gives each result by this call, by
  /// `allocate_result_in_place` or by `set_result`.
  virtual Tensor& allocate_result(std::size_t index) = 0;
  /// Makes a result, with unset elements, that may lie exactly over an input of its dtype and count
  /// that nothing else will read. For kernels that read an element before they write the one at the
  /// same place.
  virtual Tensor& allocate_result_in_place(std::size_t index) = 0;
  /// Gives as a result a tensor that exists already, such as a view of an input.
  virtual void set_result(std::size_t index, Tensor tensor) = 0;

  /// Memory from the device's allocator, with unset elements.
  [[nodiscard]] virtual Tensor allocate(DType dtype, const Shape& shape) = 0;

  /// For a state op, this device's copy of its variable, which no other kernel is using. It holds
  /// a value unless the op's access is `replaces`. Write to it only if it `is_unique`, and only
  /// once nothing more can fail; otherwise assign a new tensor to it.
  [[nodiscard]] virtual Tensor& variable() = 0;

  /// This member's place in the node's group, and the group's size: 0 and 1 on one device.
  [[nodiscard]] virtual std::size_t rank() const noexcept = 0;
  [[nodiscard]] virtual std::size_t ranks() const noexcept = 0;

  /// A number that depends only on the node's name, its place among nodes of the same op and name,
  /// the rank and the run's step. A random op mixes it with its seed.
  [[nodiscard]] virtual std::uint64_t random_stream() const noexcept = 0;

  /// Calls `body(begin, end)` on ranges that cover 0 to `count` once, and returns when all have
  /// ended. Cheap work is one call, here; the rest is split over the pool. The ranges depend only
  /// on the two numbers, never on the number of threads. What a body throws is thrown here.
  virtual void shard(std::int64_t count, double nanoseconds_each,
                     FunctionRef<void(std::int64_t, std::int64_t)> body) = 0;

  /// Makes the node end when `work` settles, and fail if that does; no thread is held meanwhile.
  /// The kernel still gives its results before it returns, and the work fills in their elements.
  /// Inputs and results stay alive until then. If the run fails first, the work is cancelled and
  /// waited for. A state op cannot do this.
  virtual void finish_later(const Future<void>& work) = 0;

  /// On a GPU, the `cudaStream_t` on which the kernel queues its work; see cuda.hpp. Null on a CPU.
  [[nodiscard]] virtual void* stream() const noexcept = 0;

 protected:
  ~KernelContext() = default;
};

/// Computes one node on one device, and throws an Error for bad data. It may be called from many
/// threads at once, and must not block.
using Kernel = std::function<void(KernelContext&)>;

/// Called when a graph is planned, so that a run looks up no attribute.
using KernelFactory = std::function<Kernel(const Attributes&)>;

}  // namespace rondo
