#pragma once

#include "core/groups.h"
#include "plan/plan.h"

namespace tcmm {

/// Plans a grouped product from its sizes alone, or refuses it. None of its sizes is 0, and its
/// epilogue is at most a bias. All lines are aligned, and the matrices that have the ragged
/// dimension have a line for each of its indices. A gated product needs `can_gate_groups`.
Plan make_grouped_plan(const Problem& problem, const Groups& groups, const Gpu& gpu);

/// Why an override should leave the plan's product to PyTorch, or null.
const char* why_hand_over_groups(const Plan& plan);

}  // namespace tcmm
