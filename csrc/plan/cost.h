#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/task.h"

namespace tcmm {

/// What one row of the configuration table costs, in microseconds.
enum RowCost : uint8_t {
  kStartUp,       ///< A launch that does almost nothing
  kStep,          ///< An SM's time for one K tile
  kStepAlone,     ///< A block's time for one K tile, however idle its SM is
  kStepEnergy,    ///< The same as kStep when the whole card runs at its power limit
  kFastStore,     ///< A tile's epilogue by TMA
  kGeneralStore,  ///< Any other epilogue
  kRowCostCount,
};

/// Costs that rows share: microseconds, or microseconds for each megabyte.
enum SharedCost : uint8_t {
  kDramRead,
  kDramWrite,
  kL2Read,
  kL2Energy,
  kSmRead,
  kLoadLatency,
  kOddPitch,
  kMajorBox,
  kUnalignedLoad,
  kUnalignedLatency,
  kActivation,
  kPairStartUp,
  kCrowding,
  kClusterStartUp,
  kClusterRank,
  kClusterReduce,
  kFinishStartUp,
  kFinishSplit,
  kFinishBytes,
  kCopyStartUp,
  kCopyBytes,
  kGatherBytes,
  kTinyBytes,
  kTinyScattered,
  kBlend,
  kSliceJoin,
  kDirectBytes,
  kLateStart,
  kUnalignedStore,
  kElementLoad,
  kWordLoad,
  kWordLatency,
  kOddSectorPitch,
  kPairLatency,
  kOutsideRow,
  kBlockRead,
  kCrossing,
  kTurnStore,
  kLaterStore,
  kFullRows,
  kCombining,
  kSquaresStart,
  kFourStartUp,
  kUnmergedSquares,
  kUnmergedRagged,
  kRealign,
  kRealignLatency,
  kThreadRead,
  kOddPitchByThreads,
  kUnmerged,
  kUnmergedRounds,
  kUnmergedSplits,
  kDramIdleSms,
  kDramRounds,
  kOffGrid,
  kUnmergedStraddling,
  kSharedCostCount,
};

/// Fitted to timings by bench/calibrate.
struct CostModel {
  struct Row {
    std::string_view name;
    std::array<double, kRowCostCount> costs;
  };

  std::array<double, kSharedCostCount> shared;
  std::array<Row, kConfigCount> rows;

  constexpr bool follows_table() const {
    return std::ranges::equal(rows, kConfigs, {}, &Row::name, &Config::name);
  }
};

const CostModel& fitted_cost_model();

/// Only the order of estimates matters, so the figures of an H100 serve other cards too.
double estimate_microseconds(const Task& task, const Choice& choice, const Gpu& gpu,
                             const CostModel& model = fitted_cost_model());

/// What the planner ranks by: the estimate, for a card that stays at its power limit.
double sustained_microseconds(const Task& task, const Choice& choice, const Gpu& gpu);

}  // namespace tcmm
