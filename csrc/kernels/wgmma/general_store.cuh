#pragma once

#include <cooperative_groups.h>

#include "device/epilogue.cuh"
#include "device/hopper/barrier.cuh"
#include "kernels/wgmma/repair.cuh"
#include "kernels/wgmma/shape.cuh"

// The ways out that take any epilogue, dtype and alignment.
namespace tcmm::wgmma {

template <class S, int kRows>
TCMM_DEVICE void finish_sums(const Params& params, const Position& at,
                             typename S::Sum (&sums)[kRows]) {
  if constexpr (S::kPieces) unscale_and_repair<S::kArithmetic>(params, at, sums);
  finish_column(params.product.output, at, sums);
}

/// Writes `kGroups` groups of 8 columns, of this warp's 16 rows, to a row-major array.
template <int kGroups, int kPitch, class Sum>
TCMM_DEVICE void spill_groups(const Sum* sums, Sum* rows) {
  struct alignas(2 * sizeof(Sum)) Pair {
    Sum first, second;
  };
  Sum* mine = rows + lane_index() / 4 * kPitch + lane_index() % 4 * 2;
#pragma unroll
  for (int i = 0; i < 2 * kGroups; ++i) {
    *reinterpret_cast<Pair*>(mine + i % 2 * 8 * kPitch + i / 2 * 8) = {sums[2 * i], sums[2 * i + 1]};
  }
}

/// `at` is the first row of this warp.
template <class S>
TCMM_DEVICE void store_by_strips(const typename S::Sums& sums, const Params& params, void* staging,
                                 const Position& at) {
  using Sum = typename S::Sum;
  constexpr int kWidth = std::min(S::kTileN, kWarpSize);
  constexpr int kPitch = sizeof(Sum) == 4 ? kWidth + 8 : kWidth;
  constexpr int kAcross = S::kTileN / kWidth;
  auto& strip = *static_cast<Strip<Sum, 16, kWidth, kPitch>*>(staging);
  static_assert(sizeof(strip) <= kStagingBytesPerWarp);

#pragma unroll 1
  for (int index = 0; index < S::kRowBlocks * kAcross; ++index) {
    const Position corner{at.batch, at.row + index / kAcross * kWgmmaRows,
                          at.col + index % kAcross * kWidth, at.split};
    if (corner.row >= params.product.output.m || corner.col >= params.product.output.n) continue;
    visit_index<S::kRowBlocks * kAcross>(index, [&](auto fixed) {
      spill_groups<kWidth / 8, kPitch>(&sums[fixed / kAcross][fixed % kAcross * kWidth / 2],
                                       &strip.values[0][0]);
    });
    strip.drain(corner, [&](const Position& mine, auto& column) { finish_sums<S>(params, mine, column); });
  }
}

/// Each block of the cluster holds the same tile, summed over its own range of K. All publish
/// theirs in shared memory; then each adds up a share of the tile, in the order of the ranks.
/// `at` is the tile's corner, and `warp_row` this warp's first row in it.
template <class S>
TCMM_DEVICE void reduce_in_cluster(const typename S::Sums& sums, const Params& params, void* stages,
                                   const Position& at, int warp_row) {
  using Sum = typename S::Sum;
  constexpr int kPitch = S::kTileN + kPartialPadding;
  constexpr int kRows = 8;
  constexpr int kRanksAtOnce = 4;
  const Output& output = params.product.output;
  Sum* tile = static_cast<Sum*>(stages);

  sync_consumers<S::kConsumerWarps * kWarpSize>();
  if (at.row + warp_row < output.m) {
#pragma unroll
    for (int block = 0; block < S::kRowBlocks; ++block) {
      spill_groups<S::kTileN / 8, kPitch>(sums[block], tile + (warp_row + block * kWgmmaRows) * kPitch);
    }
  }
  sync_cluster();

  constexpr int kThreads = S::kConsumerWarps * kWarpSize;
  const int ranks = params.cluster_size;
  const int columns = ceil_div(min(S::kTileM, output.m - at.row), kRows) * S::kTileN;
  // Warps are dealt to the ranks in turn, so that a tile of few rows still spreads over them.
  const int first = (warp_index() * ranks + at.split) * kWarpSize + lane_index();
#pragma unroll 1
  for (int index = first; index < columns; index += ranks * kThreads) {
    const int row = index / S::kTileN * kRows;
    const int col = index % S::kTileN;
    Sum total[kRows] = {};
#pragma unroll 1
    for (int base = 0; base < ranks; base += kRanksAtOnce) {
      Sum parts[kRanksAtOnce][kRows] = {};
#pragma unroll
      for (int i = 0; i < kRanksAtOnce; ++i) {
        if (base + i >= ranks) continue;
        const Sum* peer = cooperative_groups::this_cluster().map_shared_rank(tile, base + i);
#pragma unroll
        for (int j = 0; j < kRows; ++j) parts[i][j] = peer[(row + j) * kPitch + col];
      }
#pragma unroll
      for (int i = 0; i < kRanksAtOnce * kRows; ++i) total[i % kRows] += parts[i / kRows][i % kRows];
    }
    finish_sums<S>(params, {at.batch, at.row + row, at.col + col}, total);
  }
  // A block may not exit while a peer still reads its tile.
  __syncwarp();
  meet_cluster();
}

}  // namespace tcmm::wgmma
