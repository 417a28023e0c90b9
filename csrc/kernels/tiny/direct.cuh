#pragma once

#include "core/divisor.h"
#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/slices.cuh"
#include "plan/families/tiny/geometry.h"
#include "plan/steps/gemm.h"

// For products so small that only latency counts. Threads read operands of any stride straight
// from global memory; each takes a few rows of one column, and a slice of K.
namespace tcmm::tiny {

struct DirectParams {
  Gemm gemm;
  Divisor fast;  ///< Columns or groups of rows, whichever neighbouring threads take
  Divisor slow;
  bool rows_fastest;
  bool slices_fastest;
  int slice_bits;
};

template <class Accum, int kRows>
TCMM_DEVICE void add_slice(const Gemm& gemm, const Position& at, int slice, int slices,
                           Accum (&accum)[kRows]) {
  constexpr int kAtOnce = loads_at_once(kRows);
  const Matrix& a = gemm.a.matrix;
  const Matrix& b = gemm.b.matrix;
  const int rows = gemm.output.m - at.row;
  const int64_t a_offset = a.offset(at.batch, at.row, slice);
  const int64_t b_offset = b.offset(at.batch, at.col, slice);
  visit_element_type<Accum>(a.dtype, [&]<class T>(T) {
    const T* left[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      left[row] = elements<T>(a) + a_offset + (row < rows ? row * a.row_stride : 0);
    const T* right = elements<T>(b) + b_offset;
    wait_for_previous_kernel();
    let_next_kernel_start();
#pragma unroll 1
    for (int k_left = gemm.k - slice; k_left > 0; k_left -= kAtOnce * slices) {
      T x[kAtOnce][kRows] = {};
      T y[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, step_by(right, slices * b.col_stride)) {
        const bool inside = i * slices < k_left;
        if (inside) y[i] = *right;
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          if (inside) x[i][row] = *left[row];
          step_by(left[row], slices * a.col_stride);
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce * kRows; ++i) {
        accum[i % kRows] = multiply_add(static_cast<Accum>(x[i / kRows][i % kRows]),
                                        static_cast<Accum>(y[i / kRows]), accum[i % kRows]);
      }
    }
  });
}

template <int kConfig>
__global__ __launch_bounds__(kDirectThreads, kConfigs[kConfig].blocks_per_sm) void direct(
    const __grid_constant__ DirectParams params) {
  constexpr int kRows = kConfigs[kConfig].subtile.m;
  const Gemm& gemm = params.gemm;
  const int slices = 1 << params.slice_bits;
  const int columns = kDirectThreads >> params.slice_bits;
  const int thread = static_cast<int>(threadIdx.x);
  const int slice =
      params.slices_fastest ? thread & (slices - 1) : thread * slices / kDirectThreads;
  uint32_t index = blockIdx.x * columns +
                   (params.slices_fastest ? thread >> params.slice_bits : thread & (columns - 1));
  const auto fast = static_cast<int>(params.fast.pop_digit(index));
  const auto slow = static_cast<int>(params.slow.pop_digit(index));
  // Spare threads of the last block must reach the barriers, so they repeat the first matrix.
  const bool inside = index < gemm.batch.count();
  const Position at{gemm.batch.index(inside ? index : 0),
                    (params.rows_fastest ? fast : slow) * kRows, params.rows_fastest ? slow : fast};

  AccumOf<kConfigs[kConfig].math> accum[kRows] = {};
  add_slice(gemm, at, slice, slices, accum);
  join_slices<kDirectThreads>(accum, slice, slices, params.slices_fastest ? 1 : columns);
  if (inside && slice == 0) finish_column(gemm.output, at, accum);
}

}  // namespace tcmm::tiny
