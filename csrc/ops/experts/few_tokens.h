#pragma once

#include "ops/experts/layer.h"

namespace tcmm::ops {

/// Runs a checked layer on the kernels for a few tokens. Undefined if they do not suit it.
Tensor run_on_few_tokens(const ExpertLayer& layer, const Checked& gate);

}  // namespace tcmm::ops
