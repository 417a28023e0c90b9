#pragma once

#include <optional>

#include "core/packed.h"
#include "plan/plan.h"

namespace tcmm {

/// `problem` is one product with contiguous output rows, at most a bias and an activation, and no
/// B.
Pass make_packed_pass(Problem problem, const PackedWeights& weights);

/// Nothing if no kernel of this GPU, or none that the options allow, decodes a packed weight.
std::optional<Plan> plan_packed(const Problem& problem, const PackedWeights& weights,
                                const Gpu& gpu);

}  // namespace tcmm
