#pragma once

#include "ops/experts/rows.h"

// The operators of rows.h as ATen's. They serve the CPU, float64, widths that are not whole chunks,
// and derivatives.
namespace tcmm::ops {

std::tuple<Tensor, Tensor> route_by_aten(const Tensor& index, int64_t experts);
Tensor spread_by_aten(const Tensor& x, const Tensor& rows, const Tensor& weight);
Tensor sum_by_aten(const Tensor& y, const Tensor& rows, const Tensor& weight);
ExpertSlopes slopes_by_aten(const Tensor& grad, const Tensor& z, const Tensor& rows,
                            const Tensor& weight, Activation activation);

/// For each slot, the dot product of its token's row of `x` and its own row of `y`.
Tensor dots_by_aten(const Tensor& x, const Tensor& y, const Tensor& rows);

}  // namespace tcmm::ops
