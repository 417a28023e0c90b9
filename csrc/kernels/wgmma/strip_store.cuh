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
  struct Staging {
    Strip<Sum, 16, kWidth, kPitch> strip;
    Scaling rows[16];
  };
  Staging& staged = *static_cast<Staging*>(staging);
  auto& strip = staged.strip;
  static_assert((S::kPieces ? sizeof(staged) : sizeof(strip)) <= kStagingBytesPerWarp);

  // The fp32 modes fetch what a strip needs one strip ahead.
  [[maybe_unused]] Scaling next_column{};
  if constexpr (S::kPieces) {
    next_column = scaling_of<S::kArithmetic>(params.b_copy, at.batch, at.col + lane_index());
    __syncwarp();
    if (lane_index() < 16)
      staged.rows[lane_index()] =
          scaling_of<S::kArithmetic>(params.a_copy, at.batch, at.row + lane_index());
  }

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
      if constexpr (S::kPieces) {
        const Scaling scaling = next_column;
        next_column = scaling_of<S::kArithmetic>(params.b_copy, at.batch, mine.col + kWidth);
        unscale_and_repair(params, mine, staged.rows, scaling, column);
      }
      finish_column(output, mine, column);
    });
  }
}

}  // namespace tcmm::wgmma
