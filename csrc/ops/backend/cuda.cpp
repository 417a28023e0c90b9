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
#include "ops/backend/trial.h"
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

void launch(std::span<const Plan> siblings, c10::DeviceIndex device) {
  int64_t bytes = 0;
  for (const Plan& plan : siblings) bytes += round_up(plan.workspace_bytes, kWorkspaceAlignment);
  const c10::DataPtr workspace = c10::cuda::CUDACachingAllocator::get()->allocate(bytes);
  run(siblings, {.stream = c10::cuda::getCurrentCUDAStream(device), .workspace = workspace.get()});
}

template <class Plans>
bool launch_if_it_fits(const Plans& plans, c10::DeviceIndex device) {
  const c10::cuda::CUDAGuard on_device(device);
  try {
    launch(plans, device);
  } catch (const c10::OutOfMemoryError&) {
    return false;
  } catch (const ClusterTooLarge&) {
    return false;
  }
  return true;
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

Gpu with_smaller_clusters(Gpu gpu, const ClusterTooLarge& failure) {
  if (failure.blocks() > gpu.largest_cluster) throw failure;  // The kernel option forces it.
  gpu.largest_cluster = failure.blocks() - 1;
  return gpu;
}

/// The only way to learn whether the workspace and the clusters fit is to try. Neither failure
/// touches the output, so `plan` can be replaced by another.
void launch_or_replan(const Problem& problem, Plan& plan, c10::DeviceIndex device) {
  while (true) {
    try {
      return launch(plan, device);
    } catch (const c10::OutOfMemoryError&) {
      if (const std::optional<Plan> lean = leaner_plan(problem, plan)) {
        plan = *lean;
        continue;
      }
      // Batch invariance fixes the segments and the pieces, but not how much is computed at once.
      const auto halves = problem.options.batch_invariant ? halves_of(problem) : std::nullopt;
      if (!halves) throw;
      for (const Problem& half : *halves) {
        Plan smaller = make_plan(half, plan.gpu);
        launch_or_replan(half, smaller, device);
      }
      return;
    } catch (const ClusterTooLarge& failure) {
      plan = make_plan(problem, with_smaller_clusters(plan.gpu, failure));
    }
  }
}

/// Runs all of a call's problems. `first` is the plan of the first.
void launch_all(const Call& call, const Description& description, Plan& first) {
  const c10::DeviceIndex device = call.a.get_device();
  const c10::cuda::CUDAGuard on_device(device);
  launch_or_replan(description.first(), first, device);
  for (int64_t index = 1, count = description.problem_count(); index < count; ++index) {
    const Problem problem = description.problem(index);
    Plan plan = make_plan(problem, first.gpu);
    launch_or_replan(problem, plan, device);
  }
}

Outcome run_lazy(const Call& call, const Checked& checked, const Outputs& outputs) {
  const Materialised plain = materialise(call, checked, outputs);
  Outcome outcome = run_on_gpu(plain.call, checked, plain.outputs, /*may_hand_over=*/false);
  if (!plain.outputs.out.is_same(outputs.out)) outputs.out.copy_(plain.outputs.out);
  if (outcome.report) count_lazy_copies(call, checked, outputs, *outcome.report);
  return outcome;
}

void compute_on_gpu(const Call& call, const Checked& checked, const Outputs& outputs) {
  const bool may_hand_over = allows_pytorch(checked) && has_pytorch_form(call, checked);
  const Outcome outcome = run_on_gpu(call, checked, outputs, may_hand_over);
  if (outcome.why_pytorch) compute_on_pytorch(call, outputs.out);
  if (is_recording() && (outcome.report || outcome.why_pytorch))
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

void launch_plan(const Plan& plan, c10::DeviceIndex device) {
  const c10::cuda::CUDAGuard on_device(device);
  launch(plan, device);
}

std::optional<Plan> plan_and_launch(c10::function_ref<std::optional<Plan>(const Gpu&)> plan_for,
                                    c10::DeviceIndex device) {
  for (Gpu gpu = usable_gpu(device);;) {
    try {
      std::optional<Plan> plan = plan_for(gpu);
      if (plan) launch_plan(*plan, device);
      return plan;
    } catch (const ClusterTooLarge& failure) {
      gpu = with_smaller_clusters(gpu, failure);
    }
  }
}

bool try_to_launch(const Plan& plan, c10::DeviceIndex device) {
  return launch_if_it_fits(plan, device);
}

bool try_to_launch(std::span<const Plan> siblings, c10::DeviceIndex device) {
  return launch_if_it_fits(siblings, device);
}

Tensor as_aligned_array(const Tensor& tensor, const char* name) {
  check_storage(tensor, name);
  const auto address = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  const bool is_array = tensor.is_contiguous() && address % kLineAlignment == 0;
  return is_array ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

void launch_job(const Job& job, c10::DeviceIndex device) {
  const c10::cuda::CUDAGuard on_device(device);
  run(job, gpu_at(device), c10::cuda::getCurrentCUDAStream(device));
}

Outcome run_on_gpu(const Call& call, const Checked& checked, const Outputs& outputs,
                   bool may_hand_over) {
  check_storage(call, checked, outputs);
  const ScalarType dtype = call.a.scalar_type();
  const Description description(call, checked, outputs);
  Plan plan = make_plan(description.first(), gpu_at(call.a.get_device()));
  if (std::optional<Trial>& tried = trial()) {
    const Task& task = plan.main.task;
    tried = {task, plan.gpu, may_hand_over && pytorch_can_honour(task.options, dtype)};
  } else if (const char* reason = may_hand_over ? why_pytorch_runs(plan, dtype) : nullptr) {
    return {.why_pytorch = reason};
  }
  if (has_lazy_tensor(call, outputs)) return run_lazy(call, checked, outputs);

  if (pytorch_fuses_bias(call, checked, plan)) {
    compute_on_pytorch(call, outputs.out);
  } else {
    launch_all(call, description, plan);
  }
  if (!is_recording()) return {};
  return {report_of_call(call, checked, description, plan)};
}

}  // namespace tcmm::ops
