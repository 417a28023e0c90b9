#pragma once

#include "device/numeric.cuh"
#include "plan/steps/gemm.h"

// Joins the parts of a tile that stream-K has cut. The last warp to finish adds up the others'
// accumulators, so no block waits for another.
namespace tcmm {

/// Counts the warps that have finished their part. Clearing the workspace would take a launch, so
/// the count carries a tag, and a word without it counts as 0. The last warp removes the tag.
class Arrivals {
 public:
  TCMM_DEVICE Arrivals(uint64_t* word, int parts)
      : word_(word), parts_(parts), seen_(from_first_lane([&] { return __ldcv(word); })) {}

  /// Whether all the others have arrived, in which case this warp need not.
  TCMM_DEVICE bool is_last_already() const { return seen_ + 1 == kTag + parts_; }

  /// Publishes the warp's writes, and returns whether it was the last. A loop of compare-and-swap
  /// would make ptxas treat the whole kernel as divergent.
  TCMM_DEVICE bool arrive() const {
    __syncwarp();
    const uint64_t before = from_first_lane([&] {
      fence();
      const bool tagged = seen_ - kTag < static_cast<uint64_t>(parts_);
      if (!tagged && atomicCAS(word(), seen_, kTag + 1) == seen_) return kTag;
      return uint64_t{atomicAdd(word(), 1)};
    });
    return before + 1 == kTag + parts_;
  }

  /// For the last warp, before it reads the others' writes.
  TCMM_DEVICE void close() const {
    if (lane_index() == 0) {
      fence();
      __stcg(word_, 0);
    }
    __syncwarp();
  }

 private:
  static constexpr uint64_t kTag = 0xffc9'71b3'7fd5'e6a0;  // Two NaNs that no arithmetic gives

  static TCMM_DEVICE void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

  /// The shuffle keeps the warp's branches uniform.
  template <class Access>
  static TCMM_DEVICE uint64_t from_first_lane(Access access) {
    return __shfl_sync(kAllLanes, lane_index() == 0 ? access() : 0, 0);
  }

  TCMM_DEVICE unsigned long long* word() const {
    return reinterpret_cast<unsigned long long*>(word_);
  }

  uint64_t* word_;
  int parts_;
  uint64_t seen_;
};

/// Called by each of a block's `kWarps` warps after an item that `is_cut`. Returns whether `accum`
/// now holds the totals, which are the same whichever part finishes last. A kernel with registers
/// to spare may fetch the first `kAtOnce` parts in one trip to L2.
template <int kWarps, int kAtOnce = 0, int kCount>
TCMM_DEVICE bool join_parts(const Gemm& gemm, uint32_t item, int warp, float (&accum)[kCount]) {
  static_assert(kWarps <= PartialTiles::kMostWarps && kCount % 4 == 0);
  constexpr int kQuads = kCount / 4;
  // Left to itself, ptxas fills every register with loads, and then spills.
  constexpr int kRounds = ceil_div(kQuads, 16);
  const int parts = gemm.stream.parts();
  const StreamK::Part part = gemm.stream.part_of(item);
  const auto quads_of = [&](int index) {
    const uint32_t slot = (part.tile * parts + index) * kWarps + warp;
    return static_cast<float4*>(gemm.partial_tiles.accumulators) + slot * kQuads * kWarpSize +
           lane_index();
  };
  const auto add_quad = [&](int i, const float4& quad) {
    accum[4 * i] += quad.x;
    accum[4 * i + 1] += quad.y;
    accum[4 * i + 2] += quad.z;
    accum[4 * i + 3] += quad.w;
  };
  const Arrivals arrivals(gemm.partial_tiles.arrivals + part.tile * PartialTiles::kMostWarps + warp,
                          parts);

  // Parts are added in order. The first two commute, so only they can stay in registers.
  const bool stays = part.index < 2;
  if (!stays || !arrivals.is_last_already()) {
    float4* mine = quads_of(part.index);
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      __stcg(mine + i * kWarpSize,
             {accum[4 * i], accum[4 * i + 1], accum[4 * i + 2], accum[4 * i + 3]});
    }
    if (!arrivals.arrive()) return false;
  }
  arrivals.close();
#pragma unroll
  for (float& sum : accum) sum = stays ? sum : -0.0f;
  if constexpr (kAtOnce > 0) {
    float4 quads[kAtOnce][kQuads];
#pragma unroll
    for (int i = 0; i < kAtOnce * kQuads; ++i) {
      const int from = i / kQuads;
      const bool wanted = from < parts && !(stays && from == part.index);
      quads[from][i % kQuads] = wanted ? __ldcg(quads_of(from) + i % kQuads * kWarpSize)
                                       : float4{-0.0f, -0.0f, -0.0f, -0.0f};
    }
#pragma unroll
    for (int i = 0; i < kAtOnce * kQuads; ++i) add_quad(i % kQuads, quads[i / kQuads][i % kQuads]);
  }
#pragma unroll 1
  for (int index = kAtOnce; index < parts; ++index) {
    if (stays && index == part.index) continue;
    const float4* theirs = quads_of(index);
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      visit_index<kRounds>(round, [&](auto fixed) {
#pragma unroll
        for (int i = fixed * kQuads / kRounds; i < (fixed + 1) * kQuads / kRounds; ++i)
          add_quad(i, __ldcg(theirs + i * kWarpSize));
      });
    }
  }
  return true;
}

}  // namespace tcmm
