#pragma once

#include <optional>
#include <span>

#include "plan/plan.h"

// Plans for the fusions that only some kernels have. There is none if no kernel suits the products,
// or if running the steps one after another is expected to be as fast.
namespace tcmm {

struct FusedPlan {
  Plan plan;
  double microseconds_saved;
};

/// A plain product with a Slope as its epilogue. The caller fills in `plan.main.slope`.
std::optional<FusedPlan> plan_with_slope(const Problem& plain, bool gated, const Gpu& gpu);

/// A product of logits, with at most a bias and a kept copy, and Exponentials as its epilogue. The
/// caller fills in `plan.main.exponentials`.
std::optional<FusedPlan> plan_with_exponentials(const Problem& logits, const Gpu& gpu);

/// One launch for products that differ only in B, and whose outputs and biases lie side by side in
/// that order.
std::optional<FusedPlan> plan_joined(std::span<const Problem> products, const Gpu& gpu);

}  // namespace tcmm
