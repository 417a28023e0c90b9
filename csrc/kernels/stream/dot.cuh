#pragma once

#include "device/chunk.cuh"
#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/slices.cuh"
#include "kernels/stream/params.h"

// For dot products, and a K-major matrix by a vector. Neighbouring threads share one output
// element, and read both operands along K straight into registers. The vector stays in L1.
namespace tcmm::stream {

/// A thread's place among those that share its element: in its block, and its block among others.
struct Walk {
  int slice;
  int slices;
  int split;
  int splits;
};

/// Adds this thread's share of `count` pieces to `sum`. A piece is a T, or a chunk of them.
template <class T, class Piece, class Accum>
TCMM_DEVICE void add_pieces(const Piece* left, int64_t left_stride, const Piece* right,
                            int64_t right_stride, int count, const Walk& walk, Accum& sum) {
  constexpr int kAtOnce = kDotBytes / std::max<int>(sizeof(Piece), 4);
  constexpr int kTerms = sizeof(Piece) / sizeof(T);
  const int step = kAtOnce * walk.slices;
  const int first = walk.split * step + walk.slice;
  const int others = (walk.splits - 1) * step;
  step_by(left, first * left_stride);
  step_by(right, first * right_stride);
#pragma unroll 1
  for (int remaining = count - first; remaining > 0; remaining -= step + others) {
    Piece x[kAtOnce] = {};
    Piece y[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i * walk.slices < remaining) {
        x[i] = *left;
        y[i] = *right;
      }
      step_by(left, walk.slices * left_stride);
      step_by(right, walk.slices * right_stride);
    }
    step_by(left, others * left_stride);
    step_by(right, others * right_stride);
#pragma unroll
    for (int i = 0; i < kAtOnce * kTerms; ++i) {
      sum = multiply_add(static_cast<Accum>(reinterpret_cast<const T*>(x)[i]),
                         static_cast<Accum>(reinterpret_cast<const T*>(y)[i]), sum);
    }
  }
}

template <int kConfig>
__global__ __launch_bounds__(kDotThreads, kConfigs[kConfig].blocks_per_sm) void dot(
    const __grid_constant__ SlicedParams params) {
  using Accum = AccumOf<kConfigs[kConfig].math>;
  const Matrix& wide = params.wide.matrix;
  const Matrix& narrow = params.narrow.matrix;
  const int slices = 1 << params.slice_bits;
  uint32_t split = blockIdx.x;
  const uint32_t block = params.blocks_per_split.pop_digit(split);
  const Walk walk{static_cast<int>(threadIdx.x) & (slices - 1), slices, static_cast<int>(split),
                  params.splits};
  uint32_t index = block * (kDotThreads >> params.slice_bits) + (threadIdx.x >> params.slice_bits);
  const auto row = static_cast<int>(params.wide_tiles.pop_digit(index));
  const auto col = static_cast<int>(params.narrow_tiles.pop_digit(index));
  // Spare threads of the last block must reach the barrier, so they sum no terms.
  const bool inside = index < params.batch.count();
  const int k = inside ? params.k : 0;
  const BatchIndex batch = params.batch.index(index);
  const int64_t wide_offset = wide.offset(batch, row, 0);
  const int64_t narrow_offset = narrow.offset(batch, col, 0);

  wait_for_previous_kernel();
  let_next_kernel_start();
  Accum sum[1] = {};
  visit_element_type<Accum>(wide.dtype, [&]<class T>(T) {
    constexpr int kTerms = kChunkBytes / sizeof(T);
    const T* left = elements<T>(wide) + wide_offset;
    const T* right = elements<T>(narrow) + narrow_offset;
    if (!params.loads_vectors)
      return add_pieces<T>(left, wide.col_stride, right, narrow.col_stride, k, walk, sum[0]);
    add_pieces<T>(reinterpret_cast<const uint4*>(left), 1, reinterpret_cast<const uint4*>(right), 1,
                  k / kTerms, walk, sum[0]);
    if (walk.split != 0) return;
#pragma unroll 1
    for (int i = k - k % kTerms + walk.slice; i < k; i += slices)
      sum[0] = multiply_add(static_cast<Accum>(left[i]), static_cast<Accum>(right[i]), sum[0]);
  });
  join_slices<kDotThreads>(sum, walk.slice, slices, 1);
  if (!inside || walk.slice != 0) return;
  finish_column(params.output,
                {batch, params.b_is_wide ? col : row, params.b_is_wide ? row : col, walk.split},
                sum);
}

}  // namespace tcmm::stream
