#pragma once

#include "device/dependent_launch.cuh"
#include "device/mma.cuh"
#include "kernels/slices.cuh"
#include "kernels/stream/half_fragments.cuh"
#include "kernels/stream/half_store.cuh"

// For half-precision products with a short side or a short K, on tensor cores. Each warp has a tile
// of its own, and loads its fragments straight from global memory. So any strides will do, and a
// small operand stays in L1, where blocks that load by TMA would all queue for it at L2.
namespace tcmm::stream {

template <bool kBfloat, int kDepth>
TCMM_DEVICE void add_products(const HalfFragments<kDepth>& a, const HalfFragments<kDepth>& b,
                              LaneSums& sums) {
#pragma unroll
  for (int depth = 0; depth < kDepth; ++depth) {
#pragma unroll
    for (int i = 0; i < 2 * kQuad; ++i) {
      const int row = i / kQuad * 2;
      const int col = i % kQuad;
      const uint2 upper = a.row(depth, row);
      const uint2 lower = a.row(depth, row + 1);
      float* corner = sums + row * kLaneColumns + col;
      float accum[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) accum[j] = corner[j * kQuad];
      multiply_16x8x16<kBfloat>(accum, {upper.x, lower.x, upper.y, lower.y}, b.row(depth, col).x,
                                b.row(depth, col).y);
#pragma unroll
      for (int j = 0; j < 4; ++j) corner[j * kQuad] = accum[j];
    }
  }
}

template <int kConfig>
__global__ __launch_bounds__(kThreads, kConfigs[kConfig].blocks_per_sm) void half_mma(
    const __grid_constant__ MmaParams params) {
#if __CUDA_ARCH__ >= 800
  constexpr Tile kTile = kConfigs[kConfig].tile;
  static_assert(kTile.m == kWarpSize && kTile.n == kWarpSize);
  const Gemm& gemm = params.gemm;
  const WarpWork work(params, kTile);
  const int row = lane_index() / kQuad * kQuad;
  const int term = lane_index() % kQuad * kQuad;
  using Fragments = HalfFragments<kTile.k / kHalfFragmentTerms>;
  Fragments a(gemm.a, work.batch, work.row + row, work.first + term);
  Fragments b(gemm.b, work.batch, work.col + row, work.first + term);

  wait_for_previous_kernel();
  let_next_kernel_start();
  LaneSums sums = {};
#pragma unroll 1
  for (int k_left = work.terms(gemm); k_left > 0; k_left -= work.step) {
    a.fetch(params.a_width, k_left - term, work.step);
    b.fetch(params.b_width, k_left - term, work.step);
    a.make_k_major();
    b.make_k_major();
    if (gemm.a.matrix.dtype == Dtype::BF16) {
      add_products<true>(a, b, sums);
    } else {
      add_products<false>(a, b, sums);
    }
  }
  join_slices<kThreads>(sums, work.slice, work.slices, kWarpSize);
  if (!work.inside || work.slice != 0) return;
  if (params.stores_chunks) return store_chunks(gemm.output, work, sums);
  store_by_strips(gemm.output, work, sums);
#else
  __trap();
#endif
}

}  // namespace tcmm::stream
