#pragma once

#include "ops/backend/outcome.h"
#include "ops/call.h"

namespace tcmm::ops {

/// `aten::_grouped_mm`, whose `offs` is undefined for two 3-D operands. Returns the result with
/// ATen's strides, or an undefined tensor if the call is better left to PyTorch.
Tensor run_aten_groups(const Call& call, const Tensor& offs, Outcome& outcome);

}  // namespace tcmm::ops
