#pragma once

#include "device/epilogue.cuh"
#include "kernels/wgmma/repair.cuh"
#include "kernels/wgmma/shape.cuh"

namespace tcmm::wgmma {

/// The way out that takes any epilogue, dtype and strides. `at` is the first row of this warp.
template <class S>
TCMM_DEVICE void store_by_strips(const typename S::Sums& sums, const Params& params, void* staging,
                                 const Position& at) {
  using Sum = typename S::Sum;
  // Narrower strips need fewer registers, of which the largest tiles leave few.
  constexpr int kWidth = S::kRowBlocks * S::kTileN > 256 ? 8 : std::min(S::kTileN, kWarpSize);
  constexpr int kPitch = sizeof(Sum) == 4 ? kWidth + 8 : kWidth;
  constexpr int kAcross = S::kTileN / kWidth;
  struct alignas(2 * sizeof(Sum)) Pair {
    Sum first, second;
  };
  const Output& output = params.product.output;
  auto& strip = *static_cast<Strip<Sum, 16, kWidth, kPitch>*>(staging);
  static_assert(sizeof(strip) <= kStagingBytesPerWarp);

#pragma unroll 1
  for (int index = 0; index < S::kRowBlocks * kAcross; ++index) {
    const Position corner{at.batch, at.row + index / kAcross * kWgmmaRows,
                          at.col + index % kAcross * kWidth, at.split};
    if (corner.row >= output.m || corner.col >= output.n) continue;
    visit_index<S::kRowBlocks * kAcross>(index, [&](auto fixed) {
      const Sum* values = &sums[fixed / kAcross][fixed % kAcross * kWidth / 2];
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) {
        Sum& place = strip.values[lane_index() / 4 + i % 2 * 8][lane_index() % 4 * 2 + i / 2 * 8];
        reinterpret_cast<Pair&>(place) = {values[2 * i], values[2 * i + 1]};
      }
    });
    strip.drain(corner, [&](const Position& mine, auto& column) {
      if constexpr (S::kPieces) unscale_and_repair<S::kArithmetic>(params, mine, column);
      finish_column(output, mine, column);
    });
  }
}

}  // namespace tcmm::wgmma
