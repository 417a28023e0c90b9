#pragma once

#include <vector>

#include "core/gpu.h"
#include "core/problem.h"
#include "plan/plan.h"

namespace tcmm {

/// Every way to run `task` that the options and the GPU allow.
std::vector<Choice> candidates(const Task& task, const Gpu& gpu);

/// The cheapest legal plan, by the cost model. Pure: it reads no memory and makes no CUDA call.
/// Throws an Error with the reason when the options cannot be honoured or a size is past its limit.
Plan make_plan(const Problem& problem, const Gpu& gpu);

}  // namespace tcmm
