#pragma once

#include "device/hopper/barrier.cuh"
#include "kernels/wgmma/traits.cuh"

namespace tcmm::wgmma {

/// The mbarriers at the start of shared memory.
struct Barriers {
  static constexpr int kFullToEmpty = kMaxStages * Mbarrier::kBytes;
  static constexpr int kMaxConsumerWarps = 12;

  uint32_t shared;

  TCMM_DEVICE Mbarrier at(int index) const { return {shared + index * Mbarrier::kBytes}; }
  TCMM_DEVICE Mbarrier full(int stage) const { return at(stage); }
  TCMM_DEVICE Mbarrier empty(int stage) const { return at(kMaxStages + stage); }
  TCMM_DEVICE Mbarrier ping_pong(int warpgroup) const { return at(2 * kMaxStages + warpgroup); }
  TCMM_DEVICE Mbarrier partials(int warp) const { return at(2 * kMaxStages + 2 + warp); }
  TCMM_DEVICE Mbarrier tile_input(int warp) const { return partials(kMaxConsumerWarps + warp); }
  TCMM_DEVICE Mbarrier of_queue(int index) const { return tile_input(kMaxConsumerWarps + index); }

  /// The barriers leave room for each stage's scale of a block of B.
  TCMM_DEVICE uint32_t block_scale(int stage) const {
    return shared + kBarrierBytes - (kMaxStages - stage) * 4;
  }

  /// Called by one thread of each consumer warp. Spreading the work over lanes would gain nothing:
  /// mbarrier.init runs once for each distinct address in the warp, at 30 ns each.
  template <class C>
  TCMM_DEVICE void init(const Params& params, int warp) const {
    static_assert(C::kConsumerWarps <= kMaxConsumerWarps);
    static_assert(!C::kGrouped || C::kMath != Math::Fp8, "the queue lies where block scales would");
    const bool loads_scales = C::kMath == Math::Fp8 && params.scale_slot_bytes > 0;
#pragma unroll
    for (int i = 0; i < ceil_div(kMaxStages, C::kConsumerWarps); ++i) {
      const int stage = i * C::kConsumerWarps + warp;
      if (kMaxStages % C::kConsumerWarps != 0 && stage >= kMaxStages) break;
      full(stage).init(LoaderOf<C>::kFullArrivals + (loads_scales ? kWarpSize : 0));
      empty(stage).init(C::kWarpgroupsPerTile *
                        (LoaderOf<C>::empty_arrivals(params.multicast_blocks) +
                         (loads_scales ? kWarpgroupThreads : 0)));
    }
    WarpScheduleOf<C>::init_barriers(*this, warp);
    if (C::has_tile_input(params)) tile_input(warp).init(1);
    publish_barriers();
  }

  /// Every warp calls this once, before it first uses a barrier.
  static TCMM_DEVICE void wait_until_ready(int multicast_blocks) {
    sync_block();
    if (multicast_blocks > 1) sync_cluster();
  }
};

}  // namespace tcmm::wgmma
