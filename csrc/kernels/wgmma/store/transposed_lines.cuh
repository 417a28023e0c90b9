#pragma once

#include "device/hopper/tma.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// With swapped operands a warp holds 16 columns of all the tile's rows. This writes `kRows` of
/// them to the warpgroup's buffer, as swizzled lines of 64 half-precision values. `pair(i)` packs
/// the values 2 i and 2 i + 1 of those rows.
template <int kRows, class Pair>
TCMM_DEVICE void stage_transposed_lines(uint32_t buffer, int warp, Pair pair) {
  const int lane = lane_index_here();
  const uint32_t line = buffer + (lane / 16 * 8 + lane % 8) * kLineBytes +
                        ((warp % 4 * 2 + lane / 8 % 2) ^ lane % 8) * kChunkBytes;
#pragma unroll
  for (int row = 0; row < kRows; row += 16) {
    uint32_t pairs[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs[i] = pair(row / 4 + i);
    store_transposed_matrices(line + row * kLineBytes, pairs);
  }
}

}  // namespace tcmm::wgmma
