#pragma once

#include "device/numeric.cuh"
#include "kernels/stream/params.h"

namespace tcmm::stream {

/// What one warp of a tensor-core kernel sums: a tile of its own, over every `step`-th run of K.
struct WarpWork {
  BatchIndex batch;
  int row;
  int col;
  int split;
  int slice;
  int slices;
  int first;  ///< Term
  int step;
  bool inside;  ///< Spare warps of the last block must reach the barrier, so they sum no terms

  TCMM_DEVICE WarpWork(const MmaParams& params, const Tile& tile) : slices(1 << params.slice_bits) {
    slice = warp_index() & (slices - 1);
    uint32_t block = blockIdx.x;
    uint32_t index = params.blocks_per_split.pop_digit(block) * (kWarps >> params.slice_bits) +
                     (warp_index() >> params.slice_bits);
    split = static_cast<int>(block);
    col = static_cast<int>(params.column_tiles.pop_digit(index)) * tile.n;
    row = static_cast<int>(params.row_tiles.pop_digit(index)) * tile.m;
    inside = index < params.gemm.batch.count();
    batch = params.gemm.batch.index(index);
    first = (split * slices + slice) * tile.k;
    step = params.splits * slices * tile.k;
  }

  TCMM_DEVICE int terms(const Gemm& gemm) const { return inside ? gemm.k - first : 0; }
};

}  // namespace tcmm::stream
