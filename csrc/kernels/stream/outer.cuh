#pragma once

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/stream/params.h"
#include "kernels/stream/stage.cuh"

// For a K so short that writing the output takes most of the time. The block's shape follows the
// output's, and a thread's rows and columns are spread out, so that a warp stores one run of memory
// straight from its accumulators. It sums in the same order as the tiled kernel.
namespace tcmm::stream {

template <class Accum, int kRows, int kCols>
TCMM_DEVICE void add_quad(const Accum* a, int a_step, const Accum* b, int b_step,
                          Accum (&accum)[kCols][kRows]) {
  Quad<Accum> right[kCols];
#pragma unroll
  for (int col = 0; col < kCols; ++col)
    right[col] = *reinterpret_cast<const Quad<Accum>*>(b + col * b_step);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const Quad<Accum> left = *reinterpret_cast<const Quad<Accum>*>(a + row * a_step);
#pragma unroll
    for (int i = 0; i < kQuad * kCols; ++i) {
      Accum& sum = accum[i % kCols][row];
      sum = multiply_add(left.value[i / kCols], right[i % kCols].value[i / kCols], sum);
    }
  }
}

template <int kConfig>
__global__ __launch_bounds__(kThreads, kConfigs[kConfig].blocks_per_sm) void outer(
    const __grid_constant__ OuterParams params) {
  using Accum = AccumOf<kConfigs[kConfig].math>;
  constexpr int kRows = kConfigs[kConfig].tile.m;
  constexpr int kCols = kConfigs[kConfig].tile.n;
  extern __shared__ __align__(kChunkBytes) char shared[];
  const Gemm& gemm = params.gemm;
  const auto across = static_cast<int>(params.across.value());
  const int down = params.down;
  const int pitch = params.pitch;
  const int depth = 1 << params.depth_bits;
  Accum* a = reinterpret_cast<Accum*>(shared);
  Accum* b = a + down * kRows * pitch;

  uint32_t index = blockIdx.x;
  const int first_col = static_cast<int>(params.column_tiles.pop_digit(index)) * across * kCols;
  const int first_row = static_cast<int>(params.row_tiles.pop_digit(index)) * down * kRows;
  const BatchIndex batch = gemm.batch.index(index);
  uint32_t row = threadIdx.x;
  const auto col = static_cast<int>(params.across.pop_digit(row));
  const bool computes = row < down;  // The other threads only load.

  wait_for_previous_kernel();
  let_next_kernel_start();
  Accum accum[kCols][kRows] = {};
#pragma unroll 1
  for (int k = 0; k < gemm.k; k += depth) {
    if (k > 0) __syncthreads();
    visit_element_type<Accum>(gemm.a.matrix.dtype, [&]<class T>(T) {
      const auto copy = [&](const Operand& operand, int first, int rows, Accum* target) {
        const Matrix& matrix = operand.matrix;
        stage(elements<T>(matrix) + matrix.offset(batch, first, k),
              {depth, gemm.k - k, matrix.col_stride, 1},
              {rows, operand.rows - first, matrix.row_stride, pitch}, target);
      };
      copy(gemm.a, first_row, down * kRows, a);
      copy(gemm.b, first_col, across * kCols, b);
    });
    finish_staging();
    const int terms = computes ? min(depth, gemm.k - k) : 0;
#pragma unroll 1
    for (int i = 0; i < terms; i += kQuad)
      add_quad(a + row * pitch + i, down * pitch, b + col * pitch + i, across * pitch, accum);
  }
  if (!computes) return;
#pragma unroll 1
  for (int i = 0; i < kCols; ++i) {
    Accum column[kRows];
    visit_index<kCols>(i, [&](auto fixed) {
#pragma unroll
      for (int j = 0; j < kRows; ++j) column[j] = accum[fixed][j];
    });
    finish_column(gemm.output,
                  {.batch = batch,
                   .row = first_row + static_cast<int>(row),
                   .col = first_col + col + i * across,
                   .row_step = down},
                  column);
  }
}

}  // namespace tcmm::stream
