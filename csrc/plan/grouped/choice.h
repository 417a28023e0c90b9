#pragma once

#include "core/gpu.h"
#include "core/groups.h"
#include "plan/choice.h"
#include "plan/task.h"

namespace tcmm {

/// The family that runs grouped products. Refuses a forced one that cannot.
Family grouped_family(Dtype dtype, const Options& options, const Gpu& gpu);

/// `mean` is the batched product that groups of equal sizes would make.
Choice choose_grouped(const Task& mean, const Groups& groups, const Gpu& gpu);

}  // namespace tcmm
