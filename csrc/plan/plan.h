#pragma once

#include <cstdint>
#include <optional>

#include "core/gpu.h"
#include "plan/steps.h"

namespace tcmm {

struct Plan {
  Family family = Family::Tiled;
  int64_t workspace_bytes = 0;
  Gpu gpu;
  Pass main;

  /// A gated product that no kernel does in one pass first puts `a @ up`, unrounded, at the start
  /// of the workspace. That is then the main pass's multiplier.
  std::optional<Pass> up;
  int64_t multiplier_bytes = 0;
};

constexpr bool is_empty(const Problem& problem) {
  return problem.m == 0 || problem.n == 0 || problem.batch.count() == 0;
}

}  // namespace tcmm
