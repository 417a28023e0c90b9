#pragma once

#include "device/pieces.cuh"
#include "kernels/wgmma/math/repair.cuh"
#include "kernels/wgmma/math/stage_reader.cuh"

// float32 on tensor cores. The operands are cut into planes of half-precision pieces, and each K
// tile takes one stage for each piece. Piece i of A is multiplied by piece j of B only if i + j is
// less than the number of pieces.
namespace tcmm::wgmma {

template <Math kMath, class C>
  requires(kMath == Math::Bf16x6 || kMath == Math::Fp16x3)
class Mainloop<kMath, C> {
 public:
  using Accumulators = typename C::Accumulators;
  using Correction = Unscale<kMath>;

  TCMM_DEVICE Mainloop(const Params& params, uint32_t shared, int warpgroup_row)
      : params_(params), stages_(params, shared, warpgroup_row) {}

  template <class Sweep>
  static TCMM_DEVICE void for_each_sweep(const Params& /*params*/, const Sweep& sweep) {
    sweep(0, 0);
  }

  template <class StoreHooks>
  TCMM_DEVICE void multiply(Accumulators& accum, int k_tiles, const BatchIndex& /*batch*/,
                            StoreHooks /*store*/) {
    params_.batch_invariant ? multiply_symmetrically(accum, k_tiles)
                            : multiply_overlapped(accum, k_tiles);
  }

 private:
  static constexpr int kPieces = Pieces<kMath>::kCount;
  static constexpr MmaInput kInput = kMath == Math::Bf16x6 ? MmaInput::BF16 : MmaInput::F16;
  static_assert(kPieces == C::kStagesPerKTile);

  /// Tensor cores truncate when they accumulate. So the product of the leading pieces restarts from
  /// zero in each K tile, and is added to `accum` with proper rounding. The other products are too
  /// small for truncation to matter. They accumulate over all of K in a third set of accumulators,
  /// which keeps the tensor cores busy during that addition.
  TCMM_DEVICE void multiply_overlapped(Accumulators& accum, int k_tiles) {
    Ring& ring = stages_.ring();
    Accumulators leading = {};
    Accumulators minor = {};
    Ring::Ticket held[kPieces] = {};
    const auto release_held = [&](bool wanted) {
#pragma unroll
      for (const Ring::Ticket stage : held) ring.release(stage, wanted);
    };
#pragma unroll
    for (float& sum : accum[0]) sum = 0;
    pin_all(minor);

#pragma unroll 1
    for (int i = 0; i < k_tiles; ++i) {
      uint32_t tiles[kPieces] = {ring.chunks()};
      ring.wait_until_full();
      pin_all(leading);
      begin_wgmma_group();
      stages_.template issue<kInput>(leading, tiles[0], tiles[0], false);
      commit_wgmma_group();
      wait_for_wgmma<1>();
      release_held(i > 0);
      held[0] = ring.ticket();
      ring.advance();
#pragma unroll
      for (int piece = 1; piece < kPieces; ++piece, ring.advance()) {
        tiles[piece] = ring.chunks();
        held[piece] = ring.ticket();
        ring.wait_until_full();
        begin_wgmma_group();
#pragma unroll
        for (int j = 0; j <= piece; ++j)
          stages_.template issue<kInput>(minor, tiles[j], tiles[piece - j], true);
        commit_wgmma_group();
      }
      wait_for_wgmma<kPieces - 1>();
      pin_all(leading);
#pragma unroll
      for (int j = 0; j < C::kTileN / 2; ++j) accum[0][j] += leading[0][j];
    }
    wait_for_wgmma<0>();
    pin_all(minor);
    release_held(true);
#pragma unroll
    for (int j = 0; j < C::kTileN / 2; ++j) {
      accum[0][j] = fmaf(minor[0][j], 1 / Pieces<kMath>::kMinorScale, accum[0][j]);
    }
  }

  /// Under batch invariance the bits must not change when the planner swaps A and B to suit a
  /// layout. So piece 0 of A times the rest of B, and the rest of A times piece 0 of B, get
  /// separate accumulators, which a commutative addition then joins. That leaves no registers to
  /// overlap the additions with wgmma, so only the other warpgroup keeps the tensor cores busy
  /// meanwhile.
  TCMM_DEVICE void multiply_symmetrically(Accumulators& accum, int k_tiles) {
    Ring& ring = stages_.ring();
    constexpr int kLast = kPieces - 1;
    Accumulators first = {};
    Accumulators second = {};
#pragma unroll
    for (float& sum : accum[0]) sum = 0;

#pragma unroll 1
    for (int i = 0; i < k_tiles; ++i) {
      uint32_t tiles[kPieces];
      Ring::Ticket held[kPieces];
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece, ring.advance()) {
        tiles[piece] = ring.chunks();
        held[piece] = ring.ticket();
        ring.wait_until_full();
      }
      pin_all(first);
      pin_all(second);
      begin_wgmma_group();
#pragma unroll
      for (int piece = kLast; piece > 0; --piece) {
        stages_.template issue<kInput>(first, tiles[0], tiles[piece], piece < kLast);
        stages_.template issue<kInput>(second, tiles[piece], tiles[0], piece < kLast);
      }
      commit_wgmma_group();
      wait_for_wgmma<0>();
      pin_all(first);
      pin_all(second);
      ring.release(held[kLast], true);
#pragma unroll
      for (int j = 0; j < C::kTileN / 2; ++j) second[0][j] += first[0][j];

      pin_all(second);
      pin_all(first);
      begin_wgmma_group();
#pragma unroll
      for (int piece = kLast / 2; piece >= 0; --piece)
        stages_.template issue<kInput>(first, tiles[piece], tiles[piece], piece < kLast / 2);
      commit_wgmma_group();
      wait_for_wgmma<0>();
      pin_all(first);
#pragma unroll
      for (int piece = 0; piece < kLast; ++piece) ring.release(held[piece], true);
#pragma unroll
      for (int j = 0; j < C::kTileN / 2; ++j)
        accum[0][j] += fmaf(second[0][j], 1 / Pieces<kMath>::kMinorScale, first[0][j]);
    }
  }

  const Params& params_;
  StageReader<C> stages_;
};

}  // namespace tcmm::wgmma
