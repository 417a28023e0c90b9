#pragma once

#include "device/epilogue.cuh"
#include "device/pieces.cuh"
#include "kernels/wgmma/params.h"

namespace tcmm::wgmma {

/// One element as the tiled kernel computes it.
TCMM_DEVICE float ieee_dot(const Params& params, const BatchIndex& batch, int row, int col) {
  constexpr int kAtOnce = 8;
  const Matrix& a = params.a_copy.source.matrix;
  const Matrix& b = params.b_copy.source.matrix;
  const float* left = elements<float>(a) + a.offset(batch, row, 0);
  const float* right = elements<float>(b) + b.offset(batch, col, 0);
  float sum = 0;
#pragma unroll 1
  for (int left_over = params.product.k; left_over > 0 && !isnan(sum); left_over -= kAtOnce) {
    float x[kAtOnce];
    float y[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i, left += a.col_stride, right += b.col_stride) {
      x[i] = i < left_over ? *left : 0;
      y[i] = i < left_over ? *right : 0;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) sum = fmaf(x[i], y[i], sum);
  }
  return sum;
}

/// What follows from the range of a row of A or a column of B.
struct alignas(16) Scaling {
  float largest;
  float scaled_largest;
  float loss_per_unit;  ///< For each unit of the other operand's scaled largest
  int unshift;
};

template <Arithmetic kArithmetic>
TCMM_DEVICE Scaling scaling_of(const Copy& copy, const BatchIndex& batch, int row) {
  using Mode = Pieces<kArithmetic>;
  const RowRange range = copy.ranges_of(batch)[min(row, copy.source.rows - 1)];
  const int shift = Mode::shift(range.largest);
  return {range.largest, range.largest * power_of_two(shift), range.tiny_count * Mode::kLossBound,
          -shift};
}

/// Undoes the scaling of rows and columns. An element is computed again in plain fp32 when it is
/// not finite, when an fp32 sum might have overflowed, or when bits lost from tiny inputs could
/// exceed its rounding error. All of that depends on its own row and column alone.
template <int kRows>
TCMM_DEVICE void unscale_and_repair(const Params& params, const Position& at,
                                    const Scaling (&rows)[kRows], const Scaling& column,
                                    float (&sums)[kRows]) {
  const int rows_inside =
      at.col < params.product.output.n ? min(params.product.output.m - at.row, kRows) : 0;
  const float safe_term = __fdividef(0.5f * FLT_MAX, params.product.k);
  uint32_t doubtful = 0;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const Scaling row = rows[i];
    const float loss = multiply(row.loss_per_unit, column.scaled_largest) +
                       multiply(column.loss_per_unit, row.scaled_largest);
    if (!(fabsf(sums[i]) >= loss && fabsf(sums[i]) <= FLT_MAX &&
          row.largest * column.largest <= safe_term))
      doubtful |= 1 << i;
    // Two steps in the same direction reach exponents that one factor cannot.
    const int shift = row.unshift + column.unshift;
    sums[i] =
        multiply(multiply(sums[i], power_of_two(shift >> 1)), power_of_two(shift - (shift >> 1)));
  }
  doubtful &= (1 << rows_inside) - 1;
  for (; doubtful != 0; doubtful &= doubtful - 1) {
    const int index = __ffs(doubtful) - 1;
    const float repaired = ieee_dot(params, at.batch, at.row + index, at.col);
#pragma unroll
    for (int i = 0; i < kRows; ++i) sums[i] = i == index ? repaired : sums[i];
  }
}

}  // namespace tcmm::wgmma
