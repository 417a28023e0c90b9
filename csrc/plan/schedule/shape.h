#pragma once

#include <algorithm>
#include <tuple>

#include "core/problem.h"
#include "plan/choice.h"
#include "plan/schedule/dense.h"
#include "plan/task.h"

namespace tcmm {

/// Hopper merges reads of the same L2 line by the 16 or so SMs of a GPC. On an idle GPU, blocks
/// without a cluster fill one GPC after another, so a blocked raster merges the most reads, at the
/// price of waiting for the previous kernel to end. Without it, the raster is chosen so that
/// neighbouring blocks share the operand that they load more of.
constexpr Raster raster_of(const Task& task, const Choice& choice) {
  const Config& config = choice.config();
  if (!config.is_persistent()) return Raster::AlongM;
  if (choice.blocked_raster) return Raster::Blocked;
  const Multicast cluster = choice.multicast;
  const auto a =
      std::tuple(std::min<int64_t>(choice.tile_rows(), task.m) / cluster.n, cluster.m, task.m);
  const auto b =
      std::tuple(std::min<int64_t>(config.tile.n, task.n) / cluster.m, cluster.n, task.n);
  return a > b ? Raster::AlongN : Raster::AlongM;
}

constexpr Schedule::Shape schedule_shape(const Task& task, const Choice& choice) {
  const Config& config = choice.config();
  return {.m = task.m,
          .n = task.n,
          .k = task.k,
          .matrices = task.matrices,
          .tile = {choice.tile_rows(), config.output_columns(), config.tile.k},
          .splits = choice.splits,
          .splits_together = !config.is_persistent() || choice.split_k == SplitK::Cluster,
          .multicast = choice.multicast,
          .raster = raster_of(task, choice)};
}

/// Tiles times splits of K.
constexpr int64_t work_items(const Task& task, const Choice& choice) {
  return schedule_shape(task, choice).items();
}

/// Kernels number their work items in 31 bits.
constexpr bool fits_in_a_grid(const Task& task, const Choice& choice) {
  return choice.config().schedule == KernelSchedule::Unknown ||
         work_items(task, choice) <= kMaxExtent;
}

}  // namespace tcmm
