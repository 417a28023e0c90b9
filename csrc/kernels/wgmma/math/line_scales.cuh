#pragma once

#include <cuda/std/functional>

#include "device/epilogue.cuh"
#include "device/pieces.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// A factor for each row and each column of a warp's finished sums. As with the bias, lane l loads
/// columns l, l + 32 and so on, and shuffles hand them round.
template <class C>
class LineScales {
 public:
  template <class OfRow, class OfColumn>
  TCMM_DEVICE void fetch(const Position& at, OfRow of_row, OfColumn of_column) {
    const int lane = lane_index_here();
#pragma unroll
    for (int i = 0; i < 2 * C::kRowBlocks; ++i)
      rows_[i] = of_row(at.row + i / 2 * kWgmmaRows + i % 2 * 8 + lane / 4);
#pragma unroll
    for (int i = 0; i < kColumnRegisters; ++i)
      columns_[i] = of_column(at.col + i * kWarpSize + lane);
  }

  /// For a product of codes whose scales are the same all along K.
  TCMM_DEVICE void fetch(const Params& params, const Position& at) {
    const auto of = [](const Scale& scale, int rows) {
      return [&scale, rows](int row) {
        const Matrix& factors = scale.factors;
        return elements<float>(
            factors)[(min(row, rows - 1) >> scale.row_bits) * factors.row_stride];
      };
    };
    fetch(at, of(params.scales.a, params.gemm.output.m), of(params.scales.b, params.gemm.output.n));
  }

  /// Applies the fetched scales. If B has only one, it is folded into the rows', which saves the
  /// shuffles.
  TCMM_DEVICE void apply(const Params& params, typename C::Accumulators& accum) const {
    if (params.scales.b_varies) return apply(accum);
    const float factors[] = {multiply(rows_[0], columns_[0]), multiply(rows_[1], columns_[0])};
#pragma unroll
    for (int i = 0; i < C::kTileN / 2; ++i) accum[0][i] = multiply(accum[0][i], factors[i / 2 % 2]);
  }

  /// `factor` makes a factor of what was fetched.
  template <class Factor = cuda::std::identity>
  TCMM_DEVICE void apply(typename C::Accumulators& accum, Factor factor = {}) const {
    const int lane = lane_index_here();
#pragma unroll
    for (int i = 0; i < C::kTileN / 4; ++i) {
      const int group = i / 2;
      const float column =
          __shfl_sync(kAllLanes, factor(columns_[group / 4]), group % 4 * 8 + lane % 4 * 2 + i % 2);
#pragma unroll
      for (int row = 0; row < 2 * C::kRowBlocks; ++row) {
        float& sum = accum[row / 2][4 * group + row % 2 * 2 + i % 2];
        sum = multiply(multiply(sum, factor(rows_[row])), column);
      }
    }
  }

 private:
  static constexpr int kColumnRegisters = C::kTileN / kWarpSize;

  float rows_[2 * C::kRowBlocks] = {};
  float columns_[kColumnRegisters] = {};
};

/// Undoes the powers of two by which a copy scaled the rows of A and of B.
template <class C>
TCMM_DEVICE void undo_copy_scales(const Params& params, const Position& at,
                                  typename C::Accumulators& accum) {
  const auto largest_in = [&](const Copy& copy) {
    return
        [&](int row) { return copy.ranges_of(at.batch)[min(row, copy.source.rows - 1)].largest; };
  };
  LineScales<C> scales;
  scales.fetch(at, largest_in(params.a_copy), largest_in(params.b_copy));
  scales.apply(accum, [](float largest) { return power_of_two(-shift_for<C::kMath>(largest)); });
}

}  // namespace tcmm::wgmma
