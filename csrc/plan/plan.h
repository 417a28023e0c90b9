#pragma once

#include <cstdint>
#include <optional>

#include "core/gpu.h"
#include "plan/pass.h"

namespace tcmm {

struct Plan {
  int64_t workspace_bytes = 0;
  Gpu gpu;
  Pass main;

  /// A gated product that no kernel does in one pass first puts `a @ up`, unrounded, at the start
  /// of the workspace. That is then the main pass's multiplier.
  std::optional<Pass> up;
  int64_t multiplier_bytes = 0;

  /// A complex main pass runs as a real product, and has that product's choice: see
  /// steps/real_form.h.
  bool in_real_form = false;

  constexpr bool uses(Family family) const {
    return main.choice.config().family == family || (up && up->choice.config().family == family);
  }
};

}  // namespace tcmm
