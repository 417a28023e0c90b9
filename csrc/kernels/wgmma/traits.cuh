#pragma once

#include "device/hopper/wgmma.cuh"
#include "kernels/wgmma/features.h"
#include "kernels/wgmma/params.h"
#include "plan/families/wgmma/geometry.h"

namespace tcmm::wgmma {

using namespace hopper;

/// A configuration, a choice of features, and what follows. The kernel's parts take this as `C`.
template <int kConfig, Features kFeatures>
struct KernelTraits {
  template <Features kWanted>
  static constexpr bool kHas = (kFeatures & kWanted) != 0;
  static constexpr Features kLoops = kFeatures & kEveryLoop;
  static constexpr bool kJoins = kHas<kJoinsWeights>;
  static constexpr Math kMath = kConfigs[kConfig].math;
  static constexpr Load kLoad = kConfigs[kConfig].load;
  static constexpr Store kStore = kConfigs[kConfig].store;
  static constexpr KernelSchedule kSchedule = kConfigs[kConfig].schedule;

  static constexpr int kTileM = kConfigs[kConfig].tile.m;
  static constexpr int kTileN = kConfigs[kConfig].tile.n;
  static constexpr int kTileK = kConfigs[kConfig].tile.k;
  static constexpr int kOutputColumns = kConfigs[kConfig].output_columns();
  static constexpr int kWarpgroupsPerTile = kConfigs[kConfig].subtiles();
  static constexpr bool kSwaps = kConfigs[kConfig].swaps();
  static constexpr bool kGrouped = kConfigs[kConfig].grouped;
  static constexpr bool kSumsInSpans = kConfigs[kConfig].sums_in_spans();
  static constexpr bool kHasOneAccumulatorSet = kConfigs[kConfig].has_one_accumulator_set();
  /// wgmma's own rows and columns, which are the tile's columns and rows if it swaps.
  static constexpr int kWarpgroupRows =
      kSwaps ? kConfigs[kConfig].subtile.n : kConfigs[kConfig].subtile.m;
  static constexpr int kWgmmaColumns = kSwaps ? kTileM : kTileN;
  static constexpr int kRowBlocks = kWarpgroupRows / kWgmmaRows;

  static constexpr int kBlocksPerSm = kConfigs[kConfig].blocks_per_sm;
  static constexpr int kThreads = threads(kConfigs[kConfig]);
  static constexpr int kConsumerWarps = 4 * consumer_warpgroups(kConfigs[kConfig]);
  static constexpr int kLoaderWarps = loader_warps(kConfigs[kConfig]);
  static constexpr int kBoxesPerProducer = boxes_per_producer(kConfigs[kConfig]);
  static constexpr bool kMovesRegisters = moves_registers(kConfigs[kConfig]);
  static constexpr bool kClusterSplitK = kHas<kSplitsK> && can_split_in_cluster(kConfigs[kConfig]);
  static constexpr bool kStreamK = kHas<kSplitsK> && can_stream_k(kConfigs[kConfig]);

  static constexpr bool kDefersStores = defers_stores(kConfigs[kConfig], kFeatures);
  static constexpr bool kTakesTileInput = kStore == Store::Linear || kStore == Store::Transposing;
  static constexpr bool kHasOutputMaps = kStore != Store::Paired;
  static constexpr bool kTakesAnyOutput = kHas<kAnyOutput>;
  static constexpr bool kMayActivate = kHas<kActivates>;
  static constexpr bool kWritesHalves =
      kConfigs[kConfig].serves(Dtype::BF16) || kConfigs[kConfig].serves(Dtype::Code8);
  static constexpr bool kKMajorOnly = kConfigs[kConfig].reads_only_k_major();
  static constexpr int kStagesPerKTile = facts_of(kMath).pieces;

  using Accum = AccumOf<kMath>;
  using Accumulators = Accum[kRowBlocks][kWgmmaColumns / 2];  ///< One thread's share

  static TCMM_DEVICE bool splits_in_cluster(const Params& params) {
    return kClusterSplitK && params.splits_in_cluster;
  }
  static TCMM_DEVICE bool has_tile_input(const Params& params) {
    return kHas<kAddsMatrix> && params.tile_input.present;
  }
  static TCMM_DEVICE StorePath store_path(const Params& params) {
    return kTakesAnyOutput ? params.store_path : StorePath::Tma;
  }
  static TCMM_DEVICE bool writes_floats(const Params& params) {
    return !kWritesHalves || (kHas<kWritesFloats> && params.gemm.output.matrix.dtype == Dtype::F32);
  }
};

template <class C>
TCMM_DEVICE Work work_at(const Gemm& gemm, uint32_t item) {
  return C::kStreamK ? gemm.stream.at(gemm.schedule, item) : gemm.schedule.at(item);
}

/// The block's next item. It has no more once this reaches `gemm.stream.items()`.
template <class C>
TCMM_DEVICE uint32_t item_after(const Gemm& gemm, uint32_t item) {
  return C::kStreamK ? gemm.stream.next(item, gridDim.x) : item + gridDim.x;
}

/// A consumer warp's own part of shared memory, through which its results pass.
struct Staging {
  char* shared;
  int warp;

  TCMM_DEVICE char* address(const Params& params) const {
    return shared + params.staging_offset + warp * kStagingBytesPerWarp;
  }
};

// A configuration's load, math, store and schedule each select one specialisation of a template
// below, from the folder of the same name. parts.cuh or a shard includes each, and a missing one is
// a compile error.

/// load/: the producer warps call `produce` to fill the ring. Each consumer holds an instance, and
/// calls `begin_tile`, then `prepare_stage` and `release` for each stage.
template <Load kLoad, class C>
class Loader;

/// math/: `for_each_sweep` tells the producer which planes to load in each sweep over K, and
/// `multiply` consumes the stages in that order. The general store applies its `Correction`.
template <Math kMath, class C>
class Mainloop;

/// A Correction adjusts the accumulators before the epilogue. `of_row` and `of_column` give a
/// `Factor` for each row and column, and `apply` uses them. This one does nothing.
struct NoCorrection {
  struct Factor {};
};

/// store/: `prepare` and then `prefetch` run while the tensor cores are busy, `store` when they
/// have finished a tile, and `drain` before the block exits. Only a tile input needs `prefetch`.
template <Store kStore, class C>
class TileStore;

/// schedule/: which rows of which tiles a warp takes, and when it may multiply them.
template <KernelSchedule kSchedule, class C>
struct WarpSchedule;

template <class C>
using LoaderOf = Loader<C::kLoad, C>;
template <class C>
using MainloopOf = Mainloop<C::kMath, C>;
template <class C>
using TileStoreOf = TileStore<C::kStore, C>;
template <class C>
using WarpScheduleOf = WarpSchedule<C::kSchedule, C>;

}  // namespace tcmm::wgmma
