#pragma once

#include <cuda/atomic>

#include "device/numeric.cuh"
#include "plan/steps/gemm.h"

// Joins the parts of a tile that stream-K has cut. The last warp to finish adds up the others'
// accumulators, so no block waits for another.
namespace tcmm {

/// Counts the warps that have finished their part. Clearing the workspace would take a launch, so
/// the count carries a tag, and a word without it counts as 0. The last warp removes the tag.
class Arrivals {
 public:
  TCMM_DEVICE Arrivals(uint64_t& word, int parts) : word_(word), parts_(parts) {}

  /// Whether all the others have arrived, in which case this warp need not.
  TCMM_DEVICE bool is_last_already() {
    return by_one_lane([&] {
      seen_ = word_.load(cuda::memory_order_acquire);
      if (count() + 1 < parts_) return false;
      word_.store(0, cuda::memory_order_relaxed);
      return true;
    });
  }

  /// Publishes the warp's writes, and returns whether it was the last.
  TCMM_DEVICE bool arrive() {
    return by_one_lane([&] {
      while (true) {
        const bool is_last = count() + 1 == parts_;
        if (word_.compare_exchange_strong(seen_, is_last ? 0 : kTag + count() + 1,
                                          cuda::memory_order_acq_rel, cuda::memory_order_relaxed))
          return is_last;
      }
    });
  }

 private:
  static constexpr uint64_t kTag = 0xffc9'71b3'7fd5'e6a0;  // Two NaNs that no arithmetic gives

  TCMM_DEVICE int count() const {
    return seen_ - kTag < static_cast<uint64_t>(parts_) ? static_cast<int>(seen_ - kTag) : 0;
  }

  template <class Ask>
  static TCMM_DEVICE bool by_one_lane(Ask ask) {
    __syncwarp();
    const bool answer = lane_index() == 0 && ask();
    __syncwarp();
    return __any_sync(kAllLanes, answer);
  }

  cuda::atomic_ref<uint64_t, cuda::thread_scope_device> word_;
  int parts_;
  uint64_t seen_ = 0;
};

/// Called by each of a block's `kWarps` warps after an item that `is_cut`. Returns whether `accum`
/// now holds the totals, which are the same whichever part finishes last.
template <int kWarps, int kCount>
TCMM_DEVICE bool join_parts(const Gemm& gemm, uint32_t item, int warp, float (&accum)[kCount]) {
  static_assert(kWarps <= PartialTiles::kMostWarps && kCount % 4 == 0);
  constexpr int kQuads = kCount / 4;
  const int parts = gemm.stream.parts();
  const StreamK::Part part = gemm.stream.part_of(item);
  const auto quads_of = [&](int index) {
    const uint32_t slot = (part.tile * parts + index) * kWarps + warp;
    return static_cast<float4*>(gemm.partial_tiles.accumulators) + slot * kQuads * kWarpSize +
           lane_index();
  };
  Arrivals arrivals(gemm.partial_tiles.arrivals[part.tile * PartialTiles::kMostWarps + warp],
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
#pragma unroll
  for (float& sum : accum) sum = stays ? sum : -0.0f;
#pragma unroll 1
  for (int index = 0; index < parts; ++index) {
    if (stays && index == part.index) continue;
    const float4* theirs = quads_of(index);
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float4 quad = __ldcg(theirs + i * kWarpSize);
      accum[4 * i] += quad.x;
      accum[4 * i + 1] += quad.y;
      accum[4 * i + 2] += quad.z;
      accum[4 * i + 3] += quad.w;
    }
  }
  return true;
}

}  // namespace tcmm
