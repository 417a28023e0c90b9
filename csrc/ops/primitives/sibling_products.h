#pragma once

#include <span>
#include <vector>

#include "ops/call.h"

namespace tcmm::ops {

/// Runs independent calls on matrices as `_sibling_products`. They have the same options, and no
/// epilogue but an addend and a residual.
std::vector<Tensor> dispatch_siblings(std::span<const Call> calls);

}  // namespace tcmm::ops
