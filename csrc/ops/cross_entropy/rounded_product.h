#pragma once

#include "ops/call.h"

namespace tcmm::ops {

/// `tensor * factor` in one pass, rounded once. The factor is a number or a column.
Tensor rounded_product(const Tensor& tensor, const Tensor& factor, ScalarType dtype);

/// The same into `result`, which is new or is `tensor` itself.
void write_rounded_product(const Tensor& tensor, const Tensor& factor, Tensor& result);

}  // namespace tcmm::ops
