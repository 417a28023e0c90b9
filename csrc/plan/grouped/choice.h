#pragma once

#include "core/gpu.h"
#include "core/groups.h"
#include "plan/choice.h"
#include "plan/task.h"

namespace tcmm {

/// Whether one kernel can compute a grouped gate of this dtype and width.
bool can_gate_groups(Dtype dtype, int64_t n, const Options& options, const Gpu& gpu);

/// `mean` is the batched product that groups of equal sizes would make. Refuses a forced family
/// that cannot run it.
Choice choose_grouped(const Task& mean, const Groups& groups, const Gpu& gpu);

}  // namespace tcmm
