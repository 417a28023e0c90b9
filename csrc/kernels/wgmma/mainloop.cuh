#pragma once

#include "device/pieces.cuh"
#include "kernels/wgmma/ring.cuh"

// The consumers' side of the ring, for each kind of arithmetic.
namespace tcmm::wgmma {

/// Issues the product of one K tile of A with one of B.
template <class S, Input kInput, bool kKMajorA = true, bool kKMajorB = true, class Sums>
TCMM_DEVICE void issue(Sums& sums, uint32_t a, uint32_t b, bool keep) {
  constexpr int kLineBytesB = kKMajorB ? kLineBytes : 2 * major_box_rows(S::kTileN);
#pragma unroll
  for (int step = 0; step < kLineBytes / 32; ++step) {
#pragma unroll
    for (int block = 0; block < S::kRowBlocks; ++block) {
      hopper::wgmma<kInput, kKMajorA, kKMajorB>(
          sums[block], describe_tile<kKMajorA>(a + block * kWgmmaRows * kLineBytes, step),
          describe_tile<kKMajorB, kLineBytesB>(b, step), keep || step > 0);
    }
  }
}

template <class Sum, int kBlocks, int kCount>
TCMM_DEVICE void pin_all(Sum (&sums)[kBlocks][kCount]) {
#pragma unroll
  for (auto& block : sums) pin(block);
}

/// Drains `stages` stages into `sums`, one group of instructions always in flight behind the
/// next. `after_issue(i)` runs while the tensor cores are busy with stage i.
template <class S, class Sums, class Hook>
TCMM_DEVICE void accumulate(Sums& sums, const Params& params, Ring& ring, uint32_t a_offset,
                            int stages, bool keep, Hook after_issue) {
  int previous = 0;
  pin_all(sums);
#pragma unroll 1
  for (int i = 0; i < stages; ++i) {
    const uint32_t a = ring.tiles() + a_offset;
    const uint32_t b = ring.tiles() + params.b.offset;
    ring.wait_until_full();
    const auto issue_variant = [&](auto variant) {
      constexpr int kVariant = decltype(variant)::value;
      begin_wgmma_group();
      if constexpr (S::kHalf) {
        issue<S, kVariant & 4 ? Input::BF16 : Input::F16, (kVariant & 2) != 0, (kVariant & 1) != 0>(
            sums, a, b, keep || i > 0);
      } else {
        issue<S, kVariant == 1 ? Input::S8 : Input::U8>(sums, a, b, keep || i > 0);
      }
      commit_wgmma_group();
    };
    visit_bits<S::kHalf ? 3 : S::kArithmetic == Arithmetic::I32 ? 1 : 0>(params.variant, issue_variant);
    wait_for_wgmma<1>();
    if (i > 0) ring.release(previous);
    previous = ring.stage();
    ring.advance();
    after_issue(i);
  }
  wait_for_wgmma<0>();
  pin_all(sums);
  ring.release(previous);
}

/// An integer product is the sum, over weights w, of 256^w times the products of the byte planes
/// i and w - i. In 32 bits, Horner's rule needs no second set of sums.
template <class S>
TCMM_DEVICE void multiply_limbs(uint32_t (&sums)[S::kRowBlocks][S::kTileN / 2], const Params& params,
                                Ring& ring, uint32_t a_offset, int k_tiles) {
  for (int weight = params.limbs - 1;; --weight) {
    accumulate<S>(sums, params, ring, a_offset, (weight + 1) * k_tiles, weight < params.limbs - 1,
                  [](int) {});
    if (weight == 0) return;
#pragma unroll
    for (uint32_t& sum : sums[0]) sum <<= 8;
  }
}

template <class S>
TCMM_DEVICE void multiply_limbs(uint64_t (&sums)[1][S::kTileN / 2], const Params& params, Ring& ring,
                                uint32_t a_offset, int k_tiles) {
  // This many stages of products up to 255^2 cannot overflow 32 bits.
  constexpr int kSafeStages = 0xffffffffu / (255 * 255 * S::kTileK);
  uint32_t run[1][S::kTileN / 2] = {};
#pragma unroll
  for (uint64_t& sum : sums[0]) sum = 0;
  for (int weight = params.limbs - 1; weight >= 0; --weight) {
    for (int left = (weight + 1) * k_tiles; left > 0; left -= kSafeStages) {
      accumulate<S>(run, params, ring, a_offset, min(left, kSafeStages), false, [](int) {});
#pragma unroll
      for (int i = 0; i < S::kTileN / 2; ++i) sums[0][i] += uint64_t{run[0][i]} << (8 * weight);
    }
  }
}

/// Tensor cores truncate as they add, so the product of the leading pieces starts afresh with each
/// K tile and joins `sums` by a rounded addition. The other products are too small for that to
/// matter; they share a third set of sums, and keep the tensor cores busy meanwhile.
template <class S>
TCMM_DEVICE void multiply_pieces(typename S::Sums& sums, const Params& params, Ring& ring,
                                 uint32_t a_offset, int k_tiles) {
  constexpr Input kInput = S::kArithmetic == Arithmetic::Bf16x6 ? Input::BF16 : Input::F16;
  typename S::Sums leading = {};
  typename S::Sums minor = {};
  int held[S::kPlanes] = {};
  const auto release_held = [&] {
#pragma unroll
    for (const int stage : held) ring.release(stage);
  };
#pragma unroll
  for (float& sum : sums[0]) sum = 0;
  pin_all(minor);

#pragma unroll 1
  for (int i = 0; i < k_tiles; ++i) {
    uint32_t tiles[S::kPlanes] = {};
    const auto multiply = [&](auto& target, int a_piece, int b_piece, bool keep) {
      // A transposed product must add the same terms in the same order.
      const uint32_t a = params.transposed ? tiles[b_piece] : tiles[a_piece];
      const uint32_t b = params.transposed ? tiles[a_piece] : tiles[b_piece];
      issue<S, kInput>(target, a + a_offset, b + params.b.offset, keep);
    };
    const auto take = [&](int piece) {
      held[piece] = ring.stage();
      ring.advance();
    };

    tiles[0] = ring.tiles();
    ring.wait_until_full();
    pin_all(leading);
    begin_wgmma_group();
    multiply(leading, 0, 0, false);
    commit_wgmma_group();
    wait_for_wgmma<1>();
    if (i > 0) release_held();
    take(0);
#pragma unroll
    for (int piece = 1; piece < S::kPlanes; ++piece) {
      tiles[piece] = ring.tiles();
      ring.wait_until_full();
      take(piece);
      begin_wgmma_group();
#pragma unroll
      for (int a_piece = 0; a_piece <= piece; ++a_piece) {
        multiply(minor, a_piece, piece - a_piece, true);
      }
      commit_wgmma_group();
    }
    wait_for_wgmma<S::kPlanes - 1>();
    pin_all(leading);
#pragma unroll
    for (int j = 0; j < S::kTileN / 2; ++j) sums[0][j] += leading[0][j];
  }
  wait_for_wgmma<0>();
  pin_all(minor);
  release_held();
#pragma unroll
  for (int j = 0; j < S::kTileN / 2; ++j) {
    sums[0][j] = fmaf(minor[0][j], 1 / Pieces<S::kArithmetic>::kMinorScale, sums[0][j]);
  }
}

}  // namespace tcmm::wgmma
