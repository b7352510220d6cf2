// One call of a kernel, in a run or in a direct call: the runtime's form of KernelContext.
#pragma once

#include "gpu/gpu_context.hpp"
#include "runtime/run/run.hpp"

namespace rondo {

class KernelCall final : public GpuContext {
 public:
  KernelCall(Run& run, Index job, SegmentState& segment, std::span<Tensor* const> variables = {},
             const std::uint32_t* gate = nullptr) noexcept
      : engine_(run.engine),
        plan_(run.plan),
        binding_(run.binding()),
        job_(plan_.jobs[job]),
        step_(run.request().step),
        run_(&run),
        segment_(&segment),
        is_dynamic_(binding_.jobs[job].is_dynamic),
        variables_(variables),
        gate_(gate) {}
  /// With no run, for a job of a brief binding that has no value in an arena. The tensors are the
  /// caller's, one for each of the job's inputs and results, and no input is written over.
  KernelCall(Engine& engine, const Binding& binding, const Job& job, std::uint64_t step,
             const Tensor* const* inputs, Tensor* const* results) noexcept
      : engine_(engine),
        plan_(binding.executable->plan),
        binding_(binding),
        job_(job),
        step_(step),
        inputs_(inputs),
        results_(results) {}

  /// Runs the kernel, and checks that it gave what its op's rules promised. For a job that has
  /// paused for a body, it runs the rest of the kernel.
  void invoke();

  [[nodiscard]] std::size_t input_count() const noexcept override {
    return job_.inputs.count - operands_;
  }
  [[nodiscard]] const Tensor& input(std::size_t index) const noexcept override;
  [[nodiscard]] const TensorType& result_type(std::size_t index) const noexcept override;
  Tensor& allocate_result(std::size_t index) override;
  Tensor& allocate_result_in_place(std::size_t index) override;
  void set_result(std::size_t index, Tensor tensor) override;
  Tensor allocate(DType dtype, const Shape& shape) override;
  Tensor& variable() override { return variable_at(0); }
  [[nodiscard]] std::size_t rank() const noexcept override { return job_.rank; }
  [[nodiscard]] std::size_t ranks() const noexcept override { return node().placement.size(); }
  [[nodiscard]] std::uint64_t random_stream() const noexcept override;
  void shard(std::int64_t count, double nanoseconds_each,
             FunctionRef<void(std::int64_t, std::int64_t)> body) override;
  void finish_later(const Future<void>& work) override;
  [[nodiscard]] void* stream() const noexcept override;

  Tensor& variable_at(std::size_t index) override;
  [[nodiscard]] bool can_spare(std::size_t bytes) const noexcept override;
  void call_body(BodyCall&& call) override;

  void launch(const work::Work& work) override;
  Tensor upload(const Tensor& tensor) override;
  work::ErrorWord* error_word(std::function<void(const work::ErrorWord&)> complain) override;
  [[nodiscard]] bool allows_tf32() const noexcept override;
  [[nodiscard]] bool allows_relu_epilogue() const noexcept override;

 private:
  [[nodiscard]] const Node& node() const noexcept { return plan_.graph->nodes[job_.node]; }
  [[nodiscard]] Tensor& place_of_result(std::size_t index) const noexcept {
    return run_ != nullptr ? run_->values[job_.results.first + index] : *results_[index];
  }
  Tensor& result(std::size_t index);
  Tensor& allocate_in_arena(std::size_t index);
  Tensor& allocate_over_input(std::size_t index);
  void invoke_dynamic();
  [[nodiscard]] Attributes with_operands() const;
  void call_and_check(const Kernel& kernel);
  void call_on_device(const Kernel& kernel);
  void call_on_gpu(const Kernel& kernel, Gpu& home);
  /// Runs the bodies that the kernel calls. Gives false if the job must pause for one.
  [[nodiscard]] bool run_bodies();
  [[nodiscard]] Future<Outputs> start_body(BodyCall& call);
  void check_results() const;

  Engine& engine_;
  const Plan& plan_;
  const Binding& binding_;
  const Job& job_;
  std::uint64_t step_;
  /// Either `run_` and `segment_` are null, or `inputs_` and `results_`.
  Run* run_ = nullptr;
  SegmentState* segment_ = nullptr;
  const Tensor* const* inputs_ = nullptr;
  Tensor* const* results_ = nullptr;
  bool is_dynamic_ = false;
  std::span<Tensor* const> variables_;
  const std::uint32_t* gate_ = nullptr;
  /// The inputs that stand for attributes, and that the kernel does not see.
  std::size_t operands_ = 0;
  /// For a dynamic job, the types for this call's inputs.
  const TensorType* inferred_ = nullptr;
  /// Set if its work has an error word.
  GpuChecks::Complain complain_;
  /// What the kernel has asked for, until that is started.
  std::optional<BodyCall> body_call_;
};

}  // namespace rondo
