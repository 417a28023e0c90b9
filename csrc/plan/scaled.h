#pragma once

#include <optional>

#include "core/scales.h"
#include "plan/plan.h"

namespace tcmm {

/// `(a * a_scale) @ (b * b_scale)` and an epilogue, for one pair of Code8 matrices. A scale that
/// varies along K has a column for each kScaleBlock.
struct ScaledProblem {
  Problem problem;
  Scale a_scale;
  Scale b_scale;
  bool varies_along_k = false;  ///< Either scale
  bool fast_accumulate = false;
  bool b_varies = true;  ///< B has more than one scale
};

Pass make_scaled_pass(const ScaledProblem& scaled);

/// Nothing if no kernel of this GPU, or none that the options allow, takes these codes.
std::optional<Plan> plan_scaled(const ScaledProblem& scaled, const Gpu& gpu);

}  // namespace tcmm
