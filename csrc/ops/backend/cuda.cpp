// Describe, plan, run: on PyTorch's current stream, with its memory and its cuBLAS handle.
#include "ops/backend/cuda.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "core/error.h"
#include "ops/backend/backend.h"
#include "ops/backend/describe.h"
#include "ops/backend/explain.h"
#include "ops/backend/handover.h"
#include "ops/backend/lazy.h"
#include "ops/backend/settings.h"
#include "ops/check/memory.h"
#include "ops/recording/recording.h"
#include "plan/halves.h"
#include "plan/planner.h"
#include "runtime/probe.h"
#include "runtime/run.h"

namespace tcmm::ops {
namespace {

Tensor allocate_on_gpu(c10::SymIntArrayRef shape, ScalarType dtype, const Tensor& like) {
  return at::detail::empty_cuda(c10::asIntArrayRefUnchecked(shape), dtype, like.device(), {});
}

/// Keeps the last answer, which saves most calls a lock and a device guard. The reference is valid
/// until this thread asks again.
const Gpu& gpu_at(c10::DeviceIndex device) {
  struct Answer {
    c10::DeviceIndex device = -1;
    int carveout = 0;
    Gpu gpu;
  };
  thread_local Answer last;
  const int carveout = carved_out_sms();
  if (last.device != device || last.carveout != carveout) {
    const c10::cuda::CUDAGuard on_device(device);
    last = {device, carveout, without_carveout(probe_gpu(device))};
  }
  return last.gpu;
}

void launch(const Plan& plan, c10::DeviceIndex device) {
  // Freeing this on return is safe: the allocator reuses a block only for later work on the same
  // stream.
  c10::DataPtr workspace;
  if (plan.workspace_bytes > 0) {
    workspace = c10::cuda::CUDACachingAllocator::get()->allocate(plan.workspace_bytes);
  }
  Resources resources{.stream = c10::cuda::getCurrentCUDAStream(device),
                      .workspace = workspace.get()};
  if (!plan.uses(Family::Cublas)) return run(plan, resources);
#ifdef TCMM_SCOPED_CUBLAS_WORKSPACE
  // Without a workspace of its own, cuBLAS may give other bits on another stream.
  const auto handle = at::cuda::getCurrentCUDABlasHandleWithWorkspace();
  resources.cublas = handle;
#else
  resources.cublas = at::cuda::getCurrentCUDABlasHandle();
#endif
  run(plan, resources);
}

/// The plan that saves memory, if the options allow one and it needs less workspace than `plan`.
std::optional<Plan> leaner_plan(Problem problem, const Plan& plan) {
  // Only batch invariance gives both plans the same bits.
  if (at::globalContext().deterministicAlgorithms() && !problem.options.batch_invariant) {
    return std::nullopt;
  }
  problem.options.saves_memory = true;
  try {
    const Plan lean = make_plan(problem, plan.gpu);
    if (lean.workspace_bytes < plan.workspace_bytes) return lean;
  } catch (const Refusal&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// The only way to learn whether the workspace and the clusters fit is to try. Neither failure
/// touches the output, so another plan can be tried next.
Plan plan_and_launch(const Problem& problem, const Gpu& gpu, c10::DeviceIndex device) {
  Plan plan = make_plan(problem, gpu);
  while (true) {
    try {
      launch(plan, device);
      return plan;
    } catch (const c10::OutOfMemoryError&) {
      if (const std::optional<Plan> lean = leaner_plan(problem, plan)) {
        plan = *lean;
        continue;
      }
      // Batch invariance fixes the segments and the pieces, but not how much is computed at once.
      const auto halves = problem.options.batch_invariant ? halves_of(problem) : std::nullopt;
      if (!halves) throw;
      for (const Problem& half : *halves) plan_and_launch(half, plan.gpu, device);
      return plan;
    } catch (const ClusterTooLarge& failure) {
      Gpu smaller = plan.gpu;
      if (failure.blocks() > smaller.largest_cluster) throw;  // The kernel option forces it.
      smaller.largest_cluster = failure.blocks() - 1;
      plan = make_plan(problem, smaller);
    }
  }
}

/// While a recording is active, it returns how the call ran.
std::optional<Report> run_described(const Call& call, const Checked& checked,
                                    const Description& description) {
  const c10::DeviceIndex device = call.a.get_device();
  const Plan first = plan_and_launch(description.first(), gpu_at(device), device);
  for (int64_t index = 1, count = description.problem_count(); index < count; ++index) {
    plan_and_launch(description.problem(index), first.gpu, device);
  }
  if (!is_recording()) return std::nullopt;
  return report_of_call(call, checked, description, first);
}

std::optional<Report> run_lazy(const Call& call, const Checked& checked, const Outputs& outputs) {
  const Materialised plain = materialise(call, checked, outputs);
  std::optional<Report> result =
      run_described(call, checked, Description(plain.call, checked, plain.outputs));
  if (!plain.outputs.out.is_same(outputs.out)) outputs.out.copy_(plain.outputs.out);
  if (result) count_lazy_copies(call, checked, outputs, *result);
  return result;
}

void compute_on_gpu(const Call& call, const Checked& checked, const Outputs& outputs) {
  const bool may_hand_over = allows_pytorch(checked) && has_pytorch_form(call, checked);
  const Outcome outcome = run_on_gpu(call, checked, outputs, may_hand_over);
  if (outcome.is_left_to_pytorch()) compute_on_pytorch(call, outputs.out);
  if (is_recording() && (outcome.report || outcome.is_left_to_pytorch()))
    record_direct_call(call, checked, outputs, outcome);
}

}  // namespace

const Backend kCudaBackend{allocate_on_gpu, compute_on_gpu};

Gpu usable_gpu(c10::DeviceIndex device) {
  if (c10::cuda::device_count() == 0) {
    refuse("there is no GPU to plan for; name one, such as gpu=\"H100\"");
  }
  return gpu_at(device < 0 ? c10::cuda::current_device() : device);
}

Outcome run_on_gpu(const Call& call, const Checked& checked, const Outputs& outputs,
                   bool may_hand_over) {
  check_storage(call, checked, outputs);
  const c10::DeviceIndex device = call.a.get_device();
  const Description description(call, checked, outputs);
  if (may_hand_over) {
    const ScalarType dtype = call.a.scalar_type();
    if (const char* reason = why_pytorch_runs(description.first(), dtype, gpu_at(device)))
      return {.why_pytorch = reason};
  }
  const c10::cuda::CUDAGuard on_device(device);
  return {has_lazy_tensor(call, outputs) ? run_lazy(call, checked, outputs)
                                         : run_described(call, checked, description)};
}

}  // namespace tcmm::ops
