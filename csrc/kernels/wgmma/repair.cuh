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

/// Undoes the scaling of rows and columns. An element is computed again in plain fp32 when it is
/// not finite, when an fp32 sum might have overflowed, or when bits lost from tiny inputs could
/// exceed its rounding error. All of that depends on its own row and column alone.
template <Arithmetic kArithmetic, int kRows>
TCMM_DEVICE void unscale_and_repair(const Params& params, const Position& at, float (&sums)[kRows]) {
  using Mode = Pieces<kArithmetic>;
  const int rows = params.product.output.m - at.row;
  if (rows <= 0 || at.col >= params.product.output.n) return;

  const RowRange* row_ranges = params.a_copy.ranges_of(at.batch) + at.row;
  const RowRange column = params.b_copy.ranges_of(at.batch)[at.col];
  const int column_shift = Mode::shift(column.largest);
  const float loss_per_row_count = column.largest * power_of_two(column_shift) * Mode::kLossBound;
  const float loss_per_row_size = column.tiny_count * Mode::kLossBound;
  const float safe_row_size = 0.5f * FLT_MAX / params.product.k / column.largest;

  uint32_t doubtful = 0;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const RowRange row = row_ranges[min(i, rows - 1)];
    const int row_shift = Mode::shift(row.largest);
    const float loss = row.tiny_count * loss_per_row_count +
                       row.largest * power_of_two(row_shift) * loss_per_row_size;
    const bool trusted =
        fabsf(sums[i]) >= loss && fabsf(sums[i]) <= FLT_MAX && row.largest <= safe_row_size;
    if (!trusted && i < rows) doubtful |= 1 << i;
    // Two steps in the same direction reach exponents that one factor cannot.
    const int shift = -(row_shift + column_shift);
    sums[i] = multiply(multiply(sums[i], power_of_two(shift >> 1)), power_of_two(shift - (shift >> 1)));
  }
  for (; doubtful != 0; doubtful &= doubtful - 1) {
    const int index = __ffs(doubtful) - 1;
    const float repaired = ieee_dot(params, at.batch, at.row + index, at.col);
#pragma unroll
    for (int i = 0; i < kRows; ++i) sums[i] = i == index ? repaired : sums[i];
  }
}

}  // namespace tcmm::wgmma
