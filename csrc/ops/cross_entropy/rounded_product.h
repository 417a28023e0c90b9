#pragma once

#include "ops/call.h"

namespace tcmm::ops {

/// `tensor * factor` in one pass, rounded once. The factor is a number or a column.
Tensor rounded_product(const Tensor& tensor, const Tensor& factor, ScalarType dtype);

}  // namespace tcmm::ops
