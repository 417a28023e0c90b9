#include "ops/autograd/gate_backward.h"

#include "ops/autograd/unwatched.h"
#include "ops/backend/backend.h"
#include "ops/backend/cuda.h"
#include "ops/check/memory.h"

namespace tcmm::ops {
namespace {

/// A saved-tensor hook may return any tensor, so even z and up must each be checked.
bool suit_gate_kernel(const Tensor& grad, const Tensor& z, const Tensor& up) {
  const auto is_like_grad = [&](const Tensor& tensor) {
    return is_plain_cuda(tensor) && tensor.device() == grad.device() &&
           tensor.scalar_type() == grad.scalar_type() && tensor.sizes() == grad.sizes();
  };
  const ScalarType dtype = grad.scalar_type();
  return (dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat) &&
         is_plain_cuda(grad) && is_like_grad(z) && is_like_grad(up);
}

}  // namespace

std::optional<GateGradients> fused_gate_gradients(Activation activation, const Tensor& grad,
                                                  const Tensor& z, const Tensor& up) {
  if (is_thread_watched() || !suit_gate_kernel(grad, z, up)) return std::nullopt;
  static_assert(gate_backward::kAlignment == kLineAlignment);
  const Tensor grad_array = as_aligned_array(grad, "the gradient");
  const Tensor z_array = as_aligned_array(z, "preactivation");
  const Tensor up_array = as_aligned_array(up, "up_product");
  const auto allocate = [&] { return kCudaBackend.allocate(z.sym_sizes(), z.scalar_type(), z); };
  GateGradients result{allocate(), allocate()};
  const gate_backward::Arrays arrays{.grad = grad_array.const_data_ptr(),
                                     .z = z_array.const_data_ptr(),
                                     .up = up_array.const_data_ptr(),
                                     .z_grad = result.z.mutable_data_ptr(),
                                     .up_grad = result.up.mutable_data_ptr(),
                                     .count = z.numel(),
                                     .dtype = to_dtype(z.scalar_type()),
                                     .activation = activation};
  launch_job(arrays, grad.get_device());
  return result;
}

}  // namespace tcmm::ops
