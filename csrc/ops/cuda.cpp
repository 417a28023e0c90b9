// Describe, plan, run: on PyTorch's current stream, with its memory and its cuBLAS handle.
#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>

#include "core/error.h"
#include "ops/backend.h"
#include "ops/describe.h"
#include "plan/planner.h"
#include "runtime/probe.h"
#include "runtime/run.h"

namespace tcmm::ops {
namespace {

Tensor allocate_on_gpu(c10::SymIntArrayRef shape, ScalarType dtype, const Tensor& like) {
  return at::detail::empty_cuda(c10::asIntArrayRefUnchecked(shape), dtype, like.device(), {});
}

/// PyTorch's carve-out keeps some SMs free for communication kernels.
Gpu without_carveout(Gpu gpu) {
  const int carveout = at::globalContext()._SMCarveout_EXPERIMENTAL().value_or(0);
  gpu.sm_count = std::clamp(gpu.sm_count - carveout, 1, gpu.sm_count);
  return gpu;
}

void launch(const Plan& plan, c10::DeviceIndex device) {
  // The allocator hands a freed block only to later work on the same stream.
  c10::DataPtr workspace;
  if (plan.workspace_bytes > 0) {
    workspace = c10::cuda::CUDACachingAllocator::get()->allocate(plan.workspace_bytes);
  }
  const Resources resources{
      .stream = c10::cuda::getCurrentCUDAStream(device),
      .workspace = workspace.get(),
      .cublas = plan.family == Family::Cublas ? at::cuda::getCurrentCUDABlasHandle() : nullptr};
  try {
    run(plan, resources);
  } catch (const Error& failure) {
    // An Error would pass for a refusal, after which an override runs PyTorch's kernel.
    TORCH_CHECK(false, failure.what());
  }
}

/// Whether the memory holds the conjugates or the negatives of the tensor's values.
bool is_lazy(const Tensor& tensor) {
  return tensor.defined() && (tensor.is_conj() || tensor.is_neg());
}

void compute_stored_values(const Call& call, const Checked& checked, const Outputs& outputs) {
  const c10::DeviceIndex device = call.a.get_device();
  const c10::cuda::CUDAGuard on_device(device);
  const Gpu gpu = without_carveout(probe_gpu(device));
  const Description description(call, checked, outputs);
  for (int64_t index = 0, count = description.problem_count(); index < count; ++index) {
    launch(make_plan(description.problem(index), gpu), device);
  }
}

void compute_on_gpu(const Call& call, const Checked& checked, const Outputs& outputs) {
  constexpr std::array kInputs{&Call::a, &Call::b, &Call::up, &Call::addend, &Call::residual};
  const Tensor& out = outputs.out;
  if (!is_lazy(out) && std::ranges::none_of(kInputs, [&](auto in) { return is_lazy(call.*in); })) {
    compute_stored_values(call, checked, outputs);
    return;
  }
  Call resolved = call;
  for (const auto input : kInputs) {
    if (is_lazy(call.*input)) resolved.*input = (call.*input).resolve_conj().resolve_neg();
  }
  Outputs plain = outputs;
  if (is_lazy(out)) plain.out = allocate_on_gpu(out.sym_sizes(), out.scalar_type(), out);
  compute_stored_values(resolved, checked, plain);
  if (is_lazy(out)) out.copy_(plain.out);
}

}  // namespace

const Backend kCudaBackend{allocate_on_gpu, compute_on_gpu};

Gpu usable_gpu(c10::DeviceIndex device) {
  if (c10::cuda::device_count() == 0) {
    fail("there is no GPU to plan for; name one, such as gpu=\"H100\"");
  }
  if (device < 0) device = c10::cuda::current_device();
  const c10::cuda::CUDAGuard on_device(device);
  return without_carveout(probe_gpu(device));
}

}  // namespace tcmm::ops
