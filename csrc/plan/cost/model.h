#pragma once

#include <tuple>
#include <type_traits>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/cost/costs.h"
#include "plan/families/stream/costs.h"
#include "plan/families/tiled/costs.h"
#include "plan/families/tiny/costs.h"
#include "plan/families/wgmma/costs.h"
#include "plan/families/wmma/costs.h"
#include "plan/task.h"

namespace tcmm {

/// Every constant of the cost model. The planner uses the values in the source, and the fit in
/// bench/calibrate tries others.
struct CostModel {
  CommonCosts common;
  TileCosts tiles;
  stream::Costs stream;
  std::remove_const_t<decltype(stream::kConfigCosts)> stream_configs = stream::kConfigCosts;
  tiled::Costs tiled;
  std::remove_const_t<decltype(tiled::kConfigCosts)> tiled_configs = tiled::kConfigCosts;
  std::remove_const_t<decltype(tiled::kAsyncCosts)> async_configs = tiled::kAsyncCosts;
  tiny::Costs tiny;
  std::remove_const_t<decltype(tiny::kSlabCosts)> slab_configs = tiny::kSlabCosts;
  std::remove_const_t<decltype(tiny::kDirectCosts)> direct_configs = tiny::kDirectCosts;
  wgmma::Costs wgmma;
  std::remove_const_t<decltype(wgmma::kConfigCosts)> wgmma_configs = wgmma::kConfigCosts;
  wmma::Costs wmma;
  std::remove_const_t<decltype(wmma::kConfigCosts)> wmma_configs = wmma::kConfigCosts;

  /// Ordered by the path of their costs.h, and then by line. The fit relies on this order.
  auto groups() {
    return std::tie(common, tiles, stream, stream_configs, tiled, tiled_configs, async_configs,
                    tiny, slab_configs, direct_configs, wgmma, wgmma_configs, wmma, wmma_configs);
  }
};

inline constexpr CostModel kCostModel;

/// The constants are an H100's. Only the order of the estimates matters.
double estimate_microseconds(const Task& task, const Choice& choice, const Gpu& gpu,
                             const CostModel& model = kCostModel);

}  // namespace tcmm
