#pragma once

#include "device/epilogue.cuh"
#include "device/pieces.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// Undoes the powers of two by which a copy scaled the rows of A and of B. As with the bias, lane l
/// loads columns l, l + 32 and so on, and shuffles hand them round.
template <class C>
class RowScales {
 public:
  TCMM_DEVICE RowScales(const Params& params, const Position& at) {
    const auto largest = [&](const Copy& copy, int row) {
      return copy.ranges_of(at.batch)[min(row, copy.source.rows - 1)].largest;
    };
#pragma unroll
    for (int i = 0; i < 2 * C::kRowBlocks; ++i)
      rows_[i] = largest(params.a_copy, at.row + i / 2 * kWgmmaRows + i % 2 * 8 + lane_index() / 4);
#pragma unroll
    for (int i = 0; i < kColumnRegisters; ++i)
      columns_[i] = largest(params.b_copy, at.col + i * kWarpSize + lane_index());
  }

  TCMM_DEVICE void undo(typename C::Accumulators& accum) const {
#pragma unroll
    for (int i = 0; i < C::kTileN / 4; ++i) {
      const int group = i / 2;
      const float column = __shfl_sync(kAllLanes, factor(columns_[group / 4]),
                                       group % 4 * 8 + lane_index() % 4 * 2 + i % 2);
#pragma unroll
      for (int row = 0; row < 2 * C::kRowBlocks; ++row) {
        float& sum = accum[row / 2][4 * group + row % 2 * 2 + i % 2];
        sum = multiply(multiply(sum, factor(rows_[row])), column);
      }
    }
  }

 private:
  static constexpr int kColumnRegisters = C::kTileN / kWarpSize;

  static TCMM_DEVICE float factor(float largest) {
    return power_of_two(-shift_for<C::kMath>(largest));
  }

  float rows_[2 * C::kRowBlocks] = {};  ///< The largest magnitude of each
  float columns_[kColumnRegisters] = {};
};

}  // namespace tcmm::wgmma
