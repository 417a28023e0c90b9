// `_slope_product`: a layer's input gradient, times the slope of the activation before that layer.
// core/slope.h has the formula. Only the compile backend calls it, in a finished backward graph.
#include <ATen/ops/sum.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/activation.h"
#include "ops/autograd/gate_backward.h"
#include "ops/backend/backend.h"
#include "ops/backend/cuda.h"
#include "ops/backend/describe.h"
#include "ops/check/memory.h"
#include "ops/recording/recording.h"
#include "plan/fusions.h"
#include "plan/layout.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

/// `up` is undefined without a gate, and `sums` unless they are wanted.
struct SlopeTensors {
  Tensor z;
  Tensor up;
  Tensor z_grad;
  Tensor up_grad;
  Tensor sums;
  Activation activation;

  const void* up_data() const { return up.defined() ? up.const_data_ptr() : nullptr; }
  void* up_grad_data() const { return up.defined() ? up_grad.mutable_data_ptr() : nullptr; }

  void sum_columns() const {
    if (Tensor out = sums; out.defined())
      at::sum_out(out, z_grad, 0, /*keepdim=*/false, at::kFloat);
  }
};

/// Our reduction spreads so few columns over many threads, and its launch overlaps the product.
void add_up_rows(const Tensor& partial_sums, const Tensor& sums) {
  const int64_t columns = sums.size(0);
  const auto as_row = [&](const Tensor& tensor) {
    return row_major(tensor.mutable_data_ptr(), Dtype::F32, 1, columns, {});
  };
  const Reduction reduction{
      .partials = as_row(partial_sums),
      .splits = static_cast<int>(partial_sums.size(0)),
      .split_stride = columns,
      .output = {.m = 1, .n = static_cast<int>(columns), .matrix = as_row(sums)}};
  launch_job(reduction, sums.get_device());
}

bool try_one_kernel(Call call, const Checked& checked, const SlopeTensors& tensors) {
  const bool sums = tensors.sums.defined();
  const Outputs outputs{tensors.z_grad};
  check_storage(call, checked, outputs);
  const c10::DeviceIndex device = call.a.get_device();
  const Problem problem = Description(call, checked, outputs).first();
  std::optional<FusedPlan> fused =
      plan_with_slope(problem, tensors.up.defined(), usable_gpu(device));
  if (!fused) return false;

  const Tensor partial_sums = kCudaBackend.allocate(
      {sums ? partial_sum_rows(problem.m) : 0, problem.n}, at::kFloat, call.a);
  fused->plan.main.slope = {.z = tensors.z.const_data_ptr(),
                            .up = tensors.up_data(),
                            .up_grad = tensors.up_grad_data(),
                            .partial_sums = sums ? partial_sums.mutable_data_ptr<float>() : nullptr,
                            .activation = tensors.activation};
  if (!try_to_launch(fused->plan, device)) return false;
  if (sums) add_up_rows(partial_sums, tensors.sums);
  if (is_recording()) {
    const std::string sequel =
        concat(name_of(tensors.activation), " slope", tensors.up.defined() ? ", gate" : "",
               sums ? ", column sums" : "");
    call.sequel = sequel;
    record_direct_call(call, checked, outputs, {report(fused->plan)});
  }
  return true;
}

void slope_on_gpu(const Call& call, const Checked& checked, SlopeTensors tensors) {
  tensors.z = as_aligned_array(tensors.z, "preactivation");
  if (tensors.up.defined()) tensors.up = as_aligned_array(tensors.up, "up_product");
  if (try_one_kernel(call, checked, tensors)) return;

  kCudaBackend.compute(call, checked, {tensors.z_grad});
  const gate_backward::Arrays arrays{.grad = tensors.z_grad.const_data_ptr(),
                                     .z = tensors.z.const_data_ptr(),
                                     .up = tensors.up_data(),
                                     .z_grad = tensors.z_grad.mutable_data_ptr(),
                                     .up_grad = tensors.up_grad_data(),
                                     .count = tensors.z.numel(),
                                     .dtype = to_dtype(checked.out_dtype),
                                     .activation = tensors.activation};
  launch_job(arrays, call.a.get_device());
  tensors.sum_columns();
}

void slope_on_cpu(const Call& call, const Checked& checked, const SlopeTensors& tensors) {
  kCpuBackend.compute(call, checked, {tensors.z_grad});
  Tensor grad = tensors.z_grad.to(at::kFloat);
  const Tensor z = tensors.z.to(at::kFloat);
  if (tensors.up.defined()) {
    tensors.up_grad.copy_(grad.mul(activate(tensors.activation, z)));
    grad = grad.mul(tensors.up);
  }
  tensors.z_grad.copy_(times_slope(tensors.activation, grad, z));
  tensors.sum_columns();
}

/// The gradients of z and of `up`, and the float32 column sums of the first. Each of the last two
/// is empty unless it was asked for.
std::tuple<Tensor, Tensor, Tensor> slope_product(const Tensor& a, const Tensor& b, const Tensor& z,
                                                 const OptionalTensor& up,
                                                 std::string_view activation, bool sums,
                                                 OptionalName precision, OptionalName kernel,
                                                 OptionalFlag batch_invariant) {
  const Call call{.a = a, .b = b, .options = {precision, kernel, batch_invariant}};
  const Checked checked = check(call);
  if (a.dim() != 2 || b.dim() != 2 || wide_dtype(a.scalar_type()) != at::kFloat)
    refuse("a slope's operands must be matrices of float16, bfloat16 or float32");
  for (const Tensor& saved : {z, up.value_or(z)}) {
    check_placement(saved, "a saved tensor", call);
    if (saved.scalar_type() != a.scalar_type() || !same_shape(saved.sym_sizes(), checked.shape))
      refuse("preactivation and up_product must have the product's shape and dtype");
  }

  const auto allocate = [&] { return a.new_empty_symint(checked.shape); };
  const Tensor column_sums = a.new_empty_symint({sums ? b.sym_size(1) : 0}, at::kFloat);
  const SlopeTensors tensors{z,
                             or_undefined(up),
                             allocate(),
                             up ? allocate() : a.new_empty({0}),
                             sums ? column_sums : Tensor(),
                             parse_activation(activation)};
  if (a.is_cuda()) slope_on_gpu(call, checked, tensors);
  if (a.is_cpu()) slope_on_cpu(call, checked, tensors);
  return {tensors.z_grad, tensors.up_grad, column_sums};
}

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, CPU, library) { library.impl("_slope_product", &slope_product); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { library.impl("_slope_product", &slope_product); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { library.impl("_slope_product", &slope_product); }
TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_slope_product", torch::autograd::autogradNotImplementedFallback());
}

}  // namespace tcmm::ops
