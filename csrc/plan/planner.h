#pragma once

#include "core/gpu.h"
#include "core/problem.h"
#include "plan/plan.h"

namespace tcmm {

/// The cheapest legal plan, by the cost model. It reads no memory and makes no CUDA call. Throws a
/// Refusal when the options cannot be honoured or a size is past its limit.
Plan make_plan(const Problem& problem, const Gpu& gpu);

/// Plans one of the products that `cut_into_segments` makes, without cutting it again.
Pass plan_segment(const Problem& product, const Gpu& gpu);

/// For a pass whose B or scales rule out segments. Nothing if no kernel can run it.
std::optional<Plan> plan_in_one_pass(Pass pass, const Gpu& gpu);

}  // namespace tcmm
