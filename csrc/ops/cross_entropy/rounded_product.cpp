#include "ops/cross_entropy/rounded_product.h"

#include <ATen/ops/mul.h>

#include "ops/autograd/unwatched.h"
#include "ops/backend/cuda.h"
#include "ops/check/check.h"

namespace tcmm::ops {
namespace {

bool suit_kernel(const Tensor& tensor, const Tensor& factor, ScalarType dtype) {
  if (is_thread_watched() || !is_plain_cuda(tensor) || !is_plain_cuda(factor)) return false;
  return is_half(to_dtype(dtype)) && factor.scalar_type() == at::kFloat &&
         (tensor.scalar_type() == dtype || tensor.scalar_type() == at::kFloat) &&
         tensor.dim() == 2 && tensor.numel() > 0 && tensor.is_contiguous() &&
         tensor.size(1) % scale_rows::kRun == 0 &&
         reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % scale_rows::kAlignment == 0;
}

}  // namespace

Tensor rounded_product(const Tensor& tensor, const Tensor& factor, ScalarType dtype) {
  Tensor result = tensor.new_empty_symint(tensor.sym_sizes(), tensor.options().dtype(dtype));
  write_rounded_product(tensor, factor, result);
  return result;
}

// ATen's kernel for mixed dtypes gives the same bits, but is not vectorised.
void write_rounded_product(const Tensor& tensor, const Tensor& factor, Tensor& result) {
  const ScalarType dtype = result.scalar_type();
  if (!suit_kernel(tensor, factor, dtype)) {
    at::mul_out(result, tensor, factor);
    return;
  }
  const scale_rows::Rows rows{.in = tensor.const_data_ptr(),
                              .factors = factor.const_data_ptr<float>(),
                              .factor_stride = factor.expand({tensor.size(0), 1}).stride(0),
                              .out = result.mutable_data_ptr(),
                              .count = tensor.size(0),
                              .columns = tensor.size(1),
                              .dtype = to_dtype(dtype),
                              .is_wide = tensor.scalar_type() == at::kFloat};
  launch_job(rows, tensor.get_device());
}

}  // namespace tcmm::ops
