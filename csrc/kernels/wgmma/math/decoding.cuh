#pragma once

#include "device/decode.cuh"
#include "kernels/wgmma/load/packed.cuh"

namespace tcmm::wgmma {

/// A thread's share of a stage's weight, and the fragments that it makes of it for each half. It
/// reads a scale and a zero for each `kGroup` k.
template <class C, WeightFormat kFormat, bool kBfloat, int kGroup>
class StageWeights {
 public:
  TCMM_DEVICE void read(const Params& params, const Ring& ring) {
    const uint32_t codes = ring.address() + params.b_offset;
    const uint32_t scales = codes + kSlabs * PackedWeight::kSlabBytes + threadIdx.x / 4 * 8;
    ring.wait_until_full();
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      load_shared_chunk(codes + slab * PackedWeight::kSlabBytes + threadIdx.x * kChunkBytes,
                        &words_[4 * slab]);
#pragma unroll
    for (int i = 0; i < C::kTileK / kGroup; ++i)
      groups_[i] = load_shared_pair(scales + (i * kGroup >> params.packed.parts[0].group_bits) *
                                                 PackedWeight::kGroupBytes);
  }

  TCMM_DEVICE void decode(int half) {
#pragma unroll
    for (int i = 0; i < kStepsPerHalf; ++i) {
      const int step = half * kStepsPerHalf + i;
      const float2 group = groups_[16 * step / kGroup];
      Codes(__float_as_uint(group.x), __float_as_uint(group.y))
          .decode(&words_[step * Codes::kWordsPerStep], &fragments_[half][4 * i]);
    }
    pin(fragments_[half]);
  }

  /// `stage` is the address of the stage that was read.
  TCMM_DEVICE void issue(typename C::Accumulators& accum, uint32_t stage, int half) const {
    constexpr int kStepsPerBox = LoaderOf<C>::kBoxK / 16;
    begin_wgmma_group();
#pragma unroll
    for (int i = 0; i < kStepsPerHalf; ++i) {
      const int step = half * kStepsPerHalf + i;
      const uint32_t box =
          chunk_of(stage) + step / kStepsPerBox * LoaderOf<C>::kBoxBytes / kChunkBytes;
      wgmma_from_registers<kBfloat>(accum[0], &fragments_[half][4 * i],
                                    describe_tile<true>(box, step % kStepsPerBox));
    }
    commit_wgmma_group();
  }

 private:
  using Codes = Decoder<kFormat, kBfloat>;
  static constexpr int kStepsPerHalf = C::kTileK / 32;
  static constexpr int kSlabs = 2 * kStepsPerHalf * Codes::kWordsPerStep / 4;

  uint32_t words_[4 * kSlabs];
  float2 groups_[C::kTileK / kGroup];
  uint32_t fragments_[2][4 * kStepsPerHalf];
};

/// Only wgmma's first operand can come from registers, so that is the weight. Each half of a stage
/// is decoded while the one before it is multiplied.
template <class C>
class Mainloop<Math::Decoding, C> {
 public:
  using Accumulators = typename C::Accumulators;

  TCMM_DEVICE Mainloop(const Params& params, uint32_t shared, int /*warpgroup_row*/)
      : params_(params), ring_(shared, params) {}

  template <class StoreHooks>
  TCMM_DEVICE void multiply(Accumulators& accum, int k_tiles, const BatchIndex& /*batch*/,
                            StoreHooks store) {
    store.prepare();
#pragma unroll
    for (int i = 0; i < C::kTileM / 2; ++i) accum[0][i] = 0;
    constexpr Features kOfLongGroups = loop(0) | loop(1);
    constexpr Features kLoops = C::kLoops & ~(C::kTileK == kLongGroup ? 0 : kOfLongGroups);
    visit_bits<3, kLoops>(params_.variant, [&](auto variant) __attribute__((always_inline)) {
      constexpr auto kFormat = static_cast<WeightFormat>(variant / 2);
      if constexpr (kFormat == WeightFormat::None) {
        sweep<WeightFormat::Int4, variant % 2 != 0, kLongGroup>(accum, k_tiles);
      } else {
        sweep<kFormat, variant % 2 != 0, PackedWeight::kSmallestGroup>(accum, k_tiles);
      }
    });
  }

 private:
  template <WeightFormat kFormat, bool kBfloat, int kGroup>
  TCMM_DEVICE void sweep(Accumulators& accum, int k_tiles) {
    StageWeights<C, kFormat, kBfloat, kGroup> weights;
    weights.read(params_, ring_);
    weights.decode(0);
    pin_all(accum);
#pragma unroll 1
    do {
      const Ring::Ticket stage = ring_.ticket();
      weights.issue(accum, ring_.address(), 0);
      weights.decode(1);
      weights.issue(accum, ring_.address(), 1);
      ring_.advance();
      if (--k_tiles > 0) {
        weights.read(params_, ring_);
        wait_for_wgmma<1>();
        weights.decode(0);
      }
      // With fragments in flight from one turn of the loop to the next, ptxas would give each
      // format's their own registers.
      wait_for_wgmma<0>();
      ring_.release_by_all(stage, true);
    } while (k_tiles > 0);
    pin_all(accum);
  }

  const Params& params_;
  Ring ring_;
};

}  // namespace tcmm::wgmma
