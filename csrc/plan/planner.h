#pragma once

#include "core/gpu.h"
#include "core/problem.h"
#include "plan/plan.h"

namespace tcmm {

/// The cheapest legal plan, by the cost model. Pure: it reads no memory and makes no CUDA call.
/// Throws an Error with the reason when the options cannot be honoured or a size is past its limit.
Plan make_plan(const Problem& problem, const Gpu& gpu);

}  // namespace tcmm
