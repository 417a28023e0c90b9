#pragma once

#include "device/epilogue.cuh"
#include "device/stream_k.cuh"
#include "kernels/wgmma/schedule/cluster_reduce.cuh"

namespace tcmm::wgmma {

/// The warpgroups work on the same tile, each on its own rows.
template <class C>
struct WarpSchedule<KernelSchedule::Cooperative, C> {
  static constexpr int kWavesApart = 1;

  static TCMM_DEVICE uint32_t first_wave(int /*warp*/) { return 0; }
  static TCMM_DEVICE int warpgroup_row(int warp) { return warp / 4 * C::kWarpgroupRows; }
  static TCMM_DEVICE int warp_row(int warp) { return warp * 16; }
  static_assert(C::kRowBlocks == 1);

  static TCMM_DEVICE void init_barriers(const Barriers& barriers, int warp) {
    if (C::kClusterSplitK) barriers.partials(warp).init(1);
  }

  template <class AnyWork>
  static TCMM_DEVICE void multiply(const Params& /*params*/, const Barriers& /*barriers*/,
                                   MainloopOf<C>& mainloop, TileStoreOf<C>& store,
                                   typename C::Accumulators& accum, const AnyWork& work,
                                   const Position& at, uint32_t wave) {
    StoreOfTile tile{store, at, wave == 0};
    if constexpr (!C::kGrouped) tile.k_begin = work.k_begin;
    mainloop.multiply(accum, work.k_tiles, at.batch, tile);
    if constexpr (C::kStore == Store::Linear) store.forget_held();
  }

  /// Adds up the partial sums if K is split across the cluster or by stream-K. Returns whether this
  /// warp has a result to store.
  static TCMM_DEVICE bool reduce(const Params& params, typename C::Accumulators& accum,
                                 char* shared, int warp, uint32_t item, int split,
                                 const Position& at) {
    if constexpr (C::kClusterSplitK) {
      if (params.splits_in_cluster) {
        return reduce_over_cluster<C>(accum, shared, warp, split, params.gemm.schedule.splits(),
                                      params.multicast_blocks, at.row < params.gemm.output.m);
      }
    }
    if constexpr (C::kStreamK) {
      if (params.gemm.stream.is_cut(item)) {
        return at.row < params.gemm.output.m && at.col < params.gemm.output.n &&
               join_parts<C::kConsumerWarps, C::kWgmmaColumns <= 64 ? 4 : 0>(params.gemm, item,
                                                                             warp, accum[0]);
      }
    }
    return true;
  }

 private:
  /// What a mainloop calls while the tensor cores are busy.
  struct StoreOfTile {
    TileStoreOf<C>& store;
    const Position& at;
    bool is_first;  ///< Of the block's tiles
    int k_begin = 0;

    TCMM_DEVICE void prepare() const { store.prepare(at); }
    TCMM_DEVICE void prefetch() const {
      if constexpr (C::kTakesTileInput) store.prefetch(at);
    }
  };
};

}  // namespace tcmm::wgmma
