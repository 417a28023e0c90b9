#pragma once

#include "device/epilogue.cuh"
#include "kernels/tiled/tile_loader.cuh"

namespace tcmm::tiled {

/// Reads the elements of `row` from `k` on, with zeros once `left` of them are read.
template <int kCount>
TCMM_DEVICE void load_run(const Operand& operand, const float* row, int k, int left,
                          Quad<float> (&quads)[kCount]) {
  const int64_t stride = operand.matrix.col_stride;
  const float* source = row + k * stride;
  if (operand.access.k_major && operand.access.aligned && left >= 4 * kCount) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) quads[i] = reinterpret_cast<const Quad<float>*>(source)[i];
  } else {
#pragma unroll
    for (int i = 0; i < 4 * kCount; ++i, step_by(source, stride))
      quads[i / 4].value[i % 4] = i < left ? *source : 0;
  }
}

/// One fp32 element, summed in the order of K as a ThreadTile sums it. A team of `lanes`
/// neighbours, a power of two, loads runs of K at once and then passes the sum from lane to lane.
/// The whole warp must call this; a team that is not `wanted` reads nothing.
TCMM_DEVICE float ordered_dot(const Gemm& gemm, const Position& at, int lanes, bool wanted) {
  constexpr int kQuads = 8;
  constexpr int kRun = 4 * kQuads;
  const float* a = elements<float>(gemm.a.matrix) + gemm.a.matrix.offset(at.batch, at.row, 0);
  const float* b = elements<float>(gemm.b.matrix) + gemm.b.matrix.offset(at.batch, at.col, 0);
  float sum = 0;
#pragma unroll 1
  for (int left = gemm.k; left > 0; left -= lanes * kRun) {
    const int ahead = (lane_index() & (lanes - 1)) * kRun;
    const int mine = wanted ? left - ahead : 0;
    Quad<float> x[kQuads];
    Quad<float> y[kQuads];
    load_run(gemm.a, a, gemm.k - left + ahead, mine, x);
    load_run(gemm.b, b, gemm.k - left + ahead, mine, y);
#pragma unroll 1
    for (int turn = 0; turn < lanes && turn * kRun < left; ++turn) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) sum = fmaf(x[i / 4].value[i % 4], y[i / 4].value[i % 4], sum);
      sum = __shfl_sync(kAllLanes, sum, turn, lanes);
    }
  }
  return sum;
}

}  // namespace tcmm::tiled
