#pragma once

#include <c10/util/FunctionRef.h>

#include <span>

#include "core/gpu.h"
#include "ops/backend/outcome.h"
#include "ops/call.h"
#include "ops/check/check.h"
#include "plan/plan.h"
#include "runtime/job.h"

// The CUDA backend, for callers that need more than `kCudaBackend`. Calls here are checked, and on
// matrices.
namespace tcmm::ops {

/// The facts that the planner gets for a CUDA device. An index of -1 means the current one.
Gpu usable_gpu(c10::DeviceIndex device);

/// Enqueues it on the device's current stream, with a workspace from PyTorch's allocator.
void launch_plan(const Plan& plan, c10::DeviceIndex device);

/// Runs and returns the plan that `plan_for` makes, if it makes one. It asks again if the plan's
/// clusters do not fit.
std::optional<Plan> plan_and_launch(c10::function_ref<std::optional<Plan>(const Gpu&)> plan_for,
                                    c10::DeviceIndex device);

/// Runs a plan that has an alternative. Returns false, having written nothing, if its workspace or
/// its clusters do not fit.
bool try_to_launch(const Plan& plan, c10::DeviceIndex device);

/// The same for plans that share their casts, of which the earlier ones may have run.
bool try_to_launch(std::span<const Plan> siblings, c10::DeviceIndex device);

/// The tensor as a Job takes it: contiguous, and on a 16-byte boundary. Other layouts are rare.
/// They are copied rather than left to ATen, so that every layout gives the same bits.
Tensor as_aligned_array(const Tensor& tensor, const char* name);

/// Enqueues it on the device's current stream.
void launch_job(const Job& job, c10::DeviceIndex device);

/// Runs the call. With `may_hand_over` it may instead return why PyTorch should, having written
/// nothing.
Outcome run_on_gpu(const Call& call, const Checked& checked, const Outputs& outputs,
                   bool may_hand_over);

}  // namespace tcmm::ops
