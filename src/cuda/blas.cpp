#include "cuda/blas.hpp"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "cuda/check.hpp"

namespace rondo::cuda {
namespace {

// What cuBLAS recommends for Hopper, which is more than earlier cards need.
constexpr std::size_t workspace_bytes = std::size_t{32} << 20;

void check_blas(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? Code::resource_exhausted : Code::internal,
       std::string(what) + " failed: " + cublasLtGetStatusString(status));
}

cudaDataType data_type(DType dtype) {
  if (dtype == DType::f16) return CUDA_R_16F;
  if (dtype == DType::bf16) return CUDA_R_16BF;
  return dtype == DType::f32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasComputeType_t compute_type(const work::Gemm& gemm) {
  if (gemm.dtype == DType::f64) return CUBLAS_COMPUTE_64F;
  return gemm.dtype == DType::f32 && gemm.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                      : CUBLAS_COMPUTE_32F;
}

std::uint32_t epilogue_of(const work::Gemm& gemm) {
  if (gemm.bias == nullptr)
    return gemm.has_relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
  return gemm.has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
}

// The alignment of every matrix in a batch, up to the 16 bytes that the fastest kernels need. More
// would let the algorithm, and so the bits, depend on where the allocator has put a tensor.
std::uint32_t alignment_of(const std::byte* data, std::int64_t stride, DType dtype) {
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(data) |
                              static_cast<std::uintptr_t>(stride) * size_of(dtype) | 16;
  return std::uint32_t{1} << std::countr_zero(bits);
}

/// One of a product's matrices, as it lies in memory.
struct MatrixLayout {
  auto operator<=>(const MatrixLayout&) const = default;

  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int64_t stride;
  std::uint32_t alignment;
};

/// All that the choice of an algorithm depends on.
struct MatmulProblem {
  explicit MatmulProblem(const work::Gemm& gemm)
      : compute(compute_type(gemm)),
        epilogue(epilogue_of(gemm)),
        bias_alignment(alignment_of(gemm.bias, 0, gemm.c_dtype)),
        batch(static_cast<std::int32_t>(gemm.batch)),
        adds_to_c(gemm.adds_to_c),
        a_operation(gemm.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N),
        b_operation(gemm.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N),
        a(layout_of(gemm.a, gemm.dtype, gemm.m, gemm.k)),
        b(layout_of(gemm.b, gemm.dtype, gemm.k, gemm.n)),
        c(layout_of({gemm.c, false, gemm.c_leading, gemm.c_stride}, gemm.c_dtype, gemm.m, gemm.n)) {
  }

  [[nodiscard]] MatrixLayout layout_of(const work::Gemm::Factor& matrix, DType dtype,
                                       std::int64_t rows, std::int64_t columns) const {
    const std::int64_t stride = batch > 1 ? matrix.stride : 0;
    return {.type = data_type(dtype),
            .rows = matrix.is_transposed ? columns : rows,
            .columns = matrix.is_transposed ? rows : columns,
            .leading = matrix.leading,
            .stride = stride,
            .alignment = alignment_of(matrix.data, stride, dtype)};
  }

  auto operator<=>(const MatmulProblem&) const = default;

  cublasComputeType_t compute;
  std::uint32_t epilogue;
  std::uint32_t bias_alignment;
  std::int32_t batch;
  bool adds_to_c;
  std::int32_t a_operation;
  std::int32_t b_operation;
  MatrixLayout a;
  MatrixLayout b;
  MatrixLayout c;
};

/// A problem's descriptors, which own nothing, and the algorithms that may solve it.
class MatmulPlan {
 public:
  /// `workspace` is aligned to 256 bytes.
  MatmulPlan(cublasLtHandle_t handle, const MatmulProblem& problem, std::byte* workspace)
      : handle_(handle), workspace_(workspace) {
    const cudaDataType scale = problem.compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
    check_blas(cublasLtMatmulDescInit(&matmul_, problem.compute, scale), "cublasLtMatmulDescInit");
    set(CUBLASLT_MATMUL_DESC_TRANSA, problem.a_operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, problem.b_operation);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
    // The heuristic takes the bias's alignment from this pointer, and reads nothing through it.
    if ((problem.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0)
      set_bias(workspace + problem.bias_alignment);
    describe(a_, problem.a, problem.batch);
    describe(b_, problem.b, problem.batch);
    describe(c_, problem.c, problem.batch);
    find_algorithms(problem);
  }
  MatmulPlan(const MatmulPlan&) = delete;
  MatmulPlan& operator=(const MatmulPlan&) = delete;

  /// Alpha and beta are in the host's memory, and have the type that the product is computed in.
  template <class Scale>
  bool launch(const work::Gemm& gemm, cudaStream_t stream) {
    const Scale alpha = 1;
    const Scale beta = gemm.adds_to_c ? 1 : 0;
    if (gemm.bias != nullptr) set_bias(gemm.bias);
    // The heuristic has been known to offer an algorithm that the call then turns down.
    for (; !algorithms_.empty(); algorithms_.erase(algorithms_.begin())) {
      const cublasStatus_t status = cublasLtMatmul(
          handle_, &matmul_, &alpha, gemm.a.data, &a_, gemm.b.data, &b_, &beta, gemm.c, &c_, gemm.c,
          &c_, algorithms_.data(), workspace_, workspace_bytes, stream);
      if (status == CUBLAS_STATUS_NOT_SUPPORTED) continue;
      check_blas(status, "cublasLtMatmul");
      return true;
    }
    return false;
  }

 private:
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t name, const Value& value) {
    check_blas(cublasLtMatmulDescSetAttribute(&matmul_, name, &value, sizeof(Value)),
               "cublasLtMatmulDescSetAttribute");
  }
  void set_bias(const std::byte* bias) {
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, reinterpret_cast<std::uintptr_t>(bias));
  }

  static void describe(cublasLtMatrixLayoutOpaque_t& described, const MatrixLayout& layout,
                       std::int32_t batch) {
    check_blas(
        cublasLtMatrixLayoutInit(&described, layout.type, static_cast<std::uint64_t>(layout.rows),
                                 static_cast<std::uint64_t>(layout.columns), layout.leading),
        "cublasLtMatrixLayoutInit");
    const auto give = [&](cublasLtMatrixLayoutAttribute_t name, const auto& value) {
      check_blas(cublasLtMatrixLayoutSetAttribute(&described, name, &value, sizeof(value)),
                 "cublasLtMatrixLayoutSetAttribute");
    };
    give(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    give(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.stride);
  }

  void find_algorithms(const MatmulProblem& problem) {
    cublasLtMatmulPreferenceOpaque_t preference{};
    check_blas(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      check_blas(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof(value)),
                 "cublasLtMatmulPreferenceSetAttribute");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
    // The other schemes round partial sums to the result's dtype.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.c.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.c.alignment);

    std::array<cublasLtMatmulHeuristicResult_t, 4> results{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_, &matmul_, &a_, &b_, &c_, &c_, &preference,
                                       static_cast<int>(results.size()), results.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
    check_blas(status, "cublasLtMatmulAlgoGetHeuristic");
    for (const auto& result : std::span(results).first(static_cast<std::size_t>(count))) {
      if (result.state == CUBLAS_STATUS_SUCCESS) algorithms_.push_back(result.algo);
    }
  }

  cublasLtHandle_t handle_;
  std::byte* workspace_;
  cublasLtMatmulDescOpaque_t matmul_{};
  cublasLtMatrixLayoutOpaque_t a_{};
  cublasLtMatrixLayoutOpaque_t b_{};
  cublasLtMatrixLayoutOpaque_t c_{};
  /// The fastest first.
  std::vector<cublasLtMatmulAlgo_t> algorithms_;
};

}  // namespace

class Blas::Library {
 public:
  Library() {
    void* memory = nullptr;
    check(cudaMalloc(&memory, workspace_bytes), "cudaMalloc of cuBLAS's workspace");
    workspace_.reset(memory);
    cublasLtHandle_t made = nullptr;
    // The context is there, so this is how it says that the card is full.
    const cublasStatus_t status = cublasLtCreate(&made);
    check_blas(status == CUBLAS_STATUS_NOT_INITIALIZED ? CUBLAS_STATUS_ALLOC_FAILED : status,
               "cublasLtCreate");
    handle_.reset(made);
  }

  MatmulPlan& plan_for(const MatmulProblem& problem) {
    // The heuristic gives the same answer again, so a program with ever new shapes loses only time.
    constexpr std::size_t most_plans = 1024;
    if (plans_.size() == most_plans && !plans_.contains(problem)) plans_.clear();
    auto* const workspace = static_cast<std::byte*>(workspace_.get());
    return plans_.try_emplace(problem, handle_.get(), problem, workspace).first->second;
  }

 private:
  // The two deleters fail only once the context is lost, which frees everything. The handle goes
  // first, which waits for the work that uses the workspace.
  std::unique_ptr<void, decltype(&cudaFree)> workspace_{nullptr, cudaFree};
  std::unique_ptr<cublasLtContext, decltype(&cublasLtDestroy)> handle_{nullptr, cublasLtDestroy};
  std::map<MatmulProblem, MatmulPlan> plans_;
};

Blas::Blas() noexcept = default;
Blas::~Blas() = default;

bool Blas::multiply(const work::Gemm& gemm, cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  if (!library_) library_ = std::make_unique<Library>();
  MatmulPlan& plan = library_->plan_for(MatmulProblem(gemm));
  if (gemm.dtype == DType::f64 ? plan.launch<double>(gemm, stream)
                               : plan.launch<float>(gemm, stream))
    return true;
  if (gemm.has_epilogue()) return false;
  fail(Code::unimplemented, "cuBLASLt has no algorithm for a product of " + std::to_string(gemm.n) +
                                " rows and " + std::to_string(gemm.m) + " columns, with " +
                                std::to_string(gemm.k) + " terms each; cut it into smaller ones");
}

}  // namespace rondo::cuda
