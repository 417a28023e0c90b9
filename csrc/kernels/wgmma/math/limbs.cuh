#pragma once

#include "kernels/wgmma/math/stage_reader.cuh"

// Integers on tensor cores. Each operand is cut into planes, one for each byte (limb) of its
// elements. The product of planes i and j has the weight w = i + j, and counts 256^w times. Weights
// too high to affect the wrapped result are left out.
namespace tcmm::wgmma {

template <Math kMath, class C>
  requires(kMath == Math::Limbs32 || kMath == Math::Limbs64)
class Mainloop<kMath, C> {
 public:
  using Correction = NoCorrection;

  TCMM_DEVICE Mainloop(const Params& params, uint32_t shared, int warpgroup_row)
      : params_(params), stages_(params, shared, warpgroup_row) {}

  /// One sweep of K for each pair of planes, from the highest weight down.
  template <class Sweep>
  static TCMM_DEVICE void for_each_sweep(const Params& params, const Sweep& sweep) {
    for (int weight = params.limbs - 1; weight >= 0; --weight) {
#pragma unroll 1
      for (int limb = 0; limb <= weight; ++limb) sweep(limb, weight - limb);
    }
  }

  /// For 32-bit accumulators. Horner's rule shifts them by a byte between weights, so no second set
  /// is needed.
  template <class StoreHooks>
  TCMM_DEVICE void multiply(uint32_t (&accum)[1][C::kTileN / 2], int k_tiles,
                            const BatchIndex& /*batch*/, StoreHooks /*store*/) {
    for (int weight = params_.limbs - 1;; --weight) {
      pin_all(accum);
      visit_bits<1>(params_.variant, [&](auto is_signed) {
        stages_.template issue_stages<is_signed ? MmaInput::S8 : MmaInput::U8>(
            accum, (weight + 1) * k_tiles, weight < params_.limbs - 1);
      });
      stages_.complete(accum);
      if (weight == 0) return;
#pragma unroll
      for (uint32_t& sum : accum[0]) sum <<= 8;
    }
  }

  /// wgmma has only 32-bit accumulators, so each run of stages is added to the 64-bit ones.
  template <class StoreHooks>
  TCMM_DEVICE void multiply(uint64_t (&accum)[1][C::kTileN / 2], int k_tiles,
                            const BatchIndex& /*batch*/, StoreHooks /*store*/) {
    // Each term is at most 255^2, so this many stages cannot overflow 32 bits.
    constexpr int kSafeStages = 0xffffffffu / (255 * 255 * C::kTileK);
    uint32_t run[1][C::kTileN / 2] = {};
#pragma unroll
    for (uint64_t& sum : accum[0]) sum = 0;
    for (int weight = params_.limbs - 1; weight >= 0; --weight) {
      for (int left = (weight + 1) * k_tiles; left > 0; left -= kSafeStages) {
        pin_all(run);
        stages_.template issue_stages<MmaInput::U8>(run, min(left, kSafeStages), false);
        stages_.complete(run);
#pragma unroll
        for (int i = 0; i < C::kTileN / 2; ++i) accum[0][i] += uint64_t{run[0][i]} << (8 * weight);
      }
    }
  }

 private:
  const Params& params_;
  StageReader<C> stages_;
};

}  // namespace tcmm::wgmma
