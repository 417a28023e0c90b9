#include "plan/cost/bound.h"

#include <algorithm>

#include "plan/cost/tiles.h"
#include "plan/schedule/shape.h"

namespace tcmm {
namespace {

/// Keeps rounding errors from lifting a bound above an estimate that it equals.
constexpr double kJustUnder = 1 - 1e-9;

double at_least(double count) { return std::ceil(count * kJustUnder); }

}  // namespace

Bound::Bound(const Candidate& plain, const BlockCosts& costs, std::optional<Join> own_join) {
  const auto& [task, choice, config, gpu, model] = plain;
  const double megabytes =
      step_load(plain, task.m, config.tile.m, task.a, choice.copy_a).megabytes() +
      step_load(plain, task.n, config.tile.n, task.b, choice.copy_b).megabytes();
  const CommonCosts& common = model.common;
  const double partial_sums = plain.out_megabytes(accumulator_of(task.dtype));
  fixed_ = costs.start_up + plain.copies() + costs.store;
  mean_tiles_ = product(work_items(task, choice)) / gpu.sm_count;
  steps_ = product(ceil_div(task.k, config.tile.k));
  step_ = slowest({costs.step, megabytes * model.tiles.sm_read});
  step_alone_ = costs.step_alone;
  whole_card_ = slowest({plain.dram(), mean_tiles_ * steps_ * costs.step_energy});
  most_blocks_per_sm_ = config.blocks_per_sm;
  workspace_join_ = {common.reduction_start_up,
                     common.reduction_split + partial_sums * common.reduction_bytes};
  own_join_ = own_join.value_or(workspace_join_);
}

double Bound::of_all() const {
  const double unsplit =
      sweeping(steps_, at_least(mean_tiles_), at_least(mean_tiles_ / most_blocks_per_sm_));
  return std::min(unsplit, evenly_shared() + std::min(own_join_.of(2), workspace_join_.of(2)));
}

double Bound::of(const Choice& choice) const {
  const bool is_split = choice.split_k != SplitK::None;
  if (is_split && choice.splits == 1) return of_all();  // Its tiles are not all cut alike
  const Join& join = choice.split_k == SplitK::Workspace ? workspace_join_ : own_join_;
  const double items = mean_tiles_ * choice.splits;
  return sweeping(at_least(steps_ / choice.splits), at_least(items),
                  at_least(items / choice.blocks_per_sm)) +
         (is_split ? join.of(choice.splits) : 0);
}

double Bound::sweeping(double steps, double tiles_per_sm, double waves) const {
  const double busiest =
      slowest({waves * steps * step_alone_, tiles_per_sm * steps * step_, whole_card_});
  return (fixed_ + busiest) * kJustUnder;
}

double Bound::evenly_shared() const {
  return sweeping(steps_, mean_tiles_, mean_tiles_ / most_blocks_per_sm_);
}

}  // namespace tcmm
