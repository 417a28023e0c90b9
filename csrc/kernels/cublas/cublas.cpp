#include "kernels/cublas/cublas.h"

#include <cublas_v2.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "kernels/cublas/pointers.h"

namespace tcmm::cublas {
namespace {

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS failed: ", cublasGetStatusString(status));
}

cudaDataType type_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::F16: return CUDA_R_16F;
    case Dtype::BF16: return CUDA_R_16BF;
    case Dtype::F32: return CUDA_R_32F;
    case Dtype::F64: return CUDA_R_64F;
    case Dtype::C64: return CUDA_C_32F;
    case Dtype::C128: return CUDA_C_64F;
    case Dtype::I8:
    case Dtype::U8:
    case Dtype::Code8:
    case Dtype::I16:
    case Dtype::I32:
    case Dtype::I64: break;
  }
  fail("internal error: cuBLAS does not take ", name_of(dtype));
}

/// Makes cuBLAS reduce split-K partial sums in full precision. The handle is the caller's, so its
/// mode is restored afterwards.
class FullPrecisionReduction {
 public:
  explicit FullPrecisionReduction(cublasHandle_t handle) : handle_(handle) {
    check(cublasGetMathMode(handle, &saved_));
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }
  FullPrecisionReduction(const FullPrecisionReduction&) = delete;
  FullPrecisionReduction& operator=(const FullPrecisionReduction&) = delete;
  ~FullPrecisionReduction() { cublasSetMathMode(handle_, saved_); }

 private:
  cublasHandle_t handle_;
  cublasMath_t saved_ = CUBLAS_DEFAULT_MATH;
};

/// alpha or beta in both precisions. For a real dtype, cuBLAS reads only the real part.
class Scalar {
 public:
  explicit Scalar(const Coefficient& value)
      : narrow_{static_cast<float>(value.real), static_cast<float>(value.imag)},
        wide_{value.real, value.imag} {}

  const void* as(bool wide) const { return wide ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  cuFloatComplex narrow_;
  cuDoubleComplex wide_;
};

void* address(const Matrix& matrix, const BatchIndex& batch) {
  return static_cast<char*>(matrix.data) + matrix.offset(batch) * size_of(matrix.dtype);
}

}  // namespace

// cuBLAS is column-major, so it computes the transpose: B^T times A^T.
void launch(const Pass& /*pass*/, const Steps& steps, const Queue& queue) {
  const Gemm& gemm = steps.gemm;
  const CublasCalls& calls = steps.cublas;
  cublasHandle_t handle = queue.cublas;
  const Operand& a = gemm.a;
  const Operand& b = gemm.b;
  const Output& output = gemm.output;
  const Dtype dtype = a.matrix.dtype;
  const bool wide = dtype == Dtype::F64 || dtype == Dtype::C128;
  cublasComputeType_t compute = wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (calls.tf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;

  const Scalar alpha(output.epilogue.alpha);
  const Scalar beta(output.epilogue.addend.present() ? output.epilogue.beta : Coefficient{0, 0, 0});
  const cublasOperation_t b_operation = b.access.k_major ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t a_operation = a.access.k_major ? CUBLAS_OP_N : CUBLAS_OP_T;
  const auto leading = [&](const Operand& operand) {
    return std::max<int64_t>(operand.pitch(), operand.access.k_major ? gemm.k : operand.rows);
  };
  const int64_t out_leading = std::max<int64_t>(output.matrix.row_stride, output.n);

  const FullPrecisionReduction exact(handle);
  if (calls.by_pointers) {
    const int64_t matrices = gemm.batch.count();
    write_pointers({gemm.batch, {a.matrix, b.matrix, output.matrix}, calls.pointers}, queue);
    check(cublasGemmBatchedEx_64(
        handle, b_operation, a_operation, output.n, output.m, gemm.k, alpha.as(wide),
        calls.pointers + matrices, type_of(dtype), leading(b), calls.pointers, type_of(dtype),
        leading(a), beta.as(wide), calls.pointers + 2 * matrices, type_of(output.matrix.dtype),
        out_leading, matrices, compute, CUBLAS_GEMM_DEFAULT));
    return;
  }

  Batch loop = gemm.batch;
  const int dim = calls.strided_dim.value_or(0);
  const int64_t count = calls.strided_dim ? std::exchange(loop.extent[dim], 1) : 1;
  for (uint32_t call = 0; call < loop.count(); ++call) {
    const BatchIndex at = loop.index(call);
    if (count == 1) {
      check(cublasGemmEx_64(handle, b_operation, a_operation, output.n, output.m, gemm.k,
                            alpha.as(wide), address(b.matrix, at), type_of(dtype), leading(b),
                            address(a.matrix, at), type_of(dtype), leading(a), beta.as(wide),
                            address(output.matrix, at), type_of(output.matrix.dtype), out_leading,
                            compute, CUBLAS_GEMM_DEFAULT));
    } else {
      check(cublasGemmStridedBatchedEx_64(
          handle, b_operation, a_operation, output.n, output.m, gemm.k, alpha.as(wide),
          address(b.matrix, at), type_of(dtype), leading(b), b.matrix.batch_stride[dim],
          address(a.matrix, at), type_of(dtype), leading(a), a.matrix.batch_stride[dim],
          beta.as(wide), address(output.matrix, at), type_of(output.matrix.dtype), out_leading,
          output.matrix.batch_stride[dim], count, compute, CUBLAS_GEMM_DEFAULT));
    }
  }
}

}  // namespace tcmm::cublas
