#pragma once

#include <type_traits>

#include "device/hopper/wgmma.cuh"
#include "kernels/wgmma/params.h"
#include "plan/geometry.h"

namespace tcmm::wgmma {

using namespace hopper;

/// A row of the configuration table, and what follows from it.
template <int kRow>
struct Shape {
  static constexpr Arithmetic kArithmetic = kConfigs[kRow].arithmetic;
  static constexpr int kTileM = kConfigs[kRow].tile.m;
  static constexpr int kTileN = kConfigs[kRow].tile.n;
  static constexpr int kTileK = kConfigs[kRow].tile.k;
  static constexpr int kOutputColumns = kConfigs[kRow].output_columns();
  static constexpr int kBlocksPerSm = kConfigs[kRow].blocks_per_sm;
  static constexpr bool kTurns = kConfigs[kRow].has(kTakesTurns);
  static constexpr bool kActivating = kConfigs[kRow].has(kActivates);
  static constexpr bool kGated = kConfigs[kRow].has(kGates);
  static constexpr bool kUnaligned = kConfigs[kRow].has(kReadsUnaligned);
  static constexpr bool kHalf = kArithmetic == Arithmetic::Half;
  static constexpr bool kPieces = kConfigs[kRow].splits_floats();
  static constexpr bool kSplitsInCluster = can_split_in_cluster(kConfigs[kRow]);

  /// Stages that one K tile takes.
  static constexpr int kPlanes = kPieces ? planes_of(kConfigs[kRow], Dtype::F32) : 1;

  static constexpr int kTeam = kConfigs[kRow].parts();  ///< Warpgroups that work on one tile
  static constexpr int kPartRows = kConfigs[kRow].part.m;
  static constexpr int kRowBlocks = kPartRows / kWgmmaRows;
  static constexpr int kConsumerWarps = 4 * consumers(kConfigs[kRow]);
  static constexpr int kProducerWarps = producer_warps(kConfigs[kRow]);
  static constexpr bool kMovesRegisters = moves_registers(kConfigs[kRow]);
  static constexpr int kThreads = threads(kConfigs[kRow]);

  using Sum = SumOf<kArithmetic>;
  using Sums = Sum[kRowBlocks][kTileN / 2];
};

}  // namespace tcmm::wgmma
