#pragma once

#include <optional>

#include "plan/plan.h"

namespace tcmm {

/// The plan of a plain product with a Slope as its epilogue. It takes no workspace, and the caller
/// fills in `main.slope`. There is none if no kernel can do that, or if a separate pass over the
/// product is expected to be faster.
std::optional<Plan> plan_with_slope(const Problem& plain, bool gated, const Gpu& gpu);

}  // namespace tcmm
