#pragma once

#include "kernels/few_tokens/layer.h"
#include "kernels/launch.h"

namespace tcmm::few_tokens {

/// Needs code for compute capability 8.0 or later.
void launch(const Layer& layer, const Queue& queue);

}  // namespace tcmm::few_tokens
