#include "plan/cost/bound.h"

#include <algorithm>
#include <cmath>

#include "plan/cost/tiles.h"
#include "plan/schedule/shape.h"

namespace tcmm {
namespace {

/// Keeps rounding errors from lifting a bound above an estimate that it equals.
constexpr double kJustUnder = 1 - 1e-9;

double at_least(double count) { return std::ceil(count * kJustUnder); }

}  // namespace

Bound::Bound(const Candidate& plain, const BlockCosts& costs, Join own_join) : own_join_(own_join) {
  const auto& [task, choice, config, gpu, model] = plain;
  const double megabytes =
      step_load(plain, task.m, config.tile.m, task.a, choice.copy_a).megabytes() +
      step_load(plain, task.n, config.tile.n, task.b, choice.copy_b).megabytes();
  fixed_ = costs.start_up + plain.copies() + costs.store;
  mean_tiles_ = product(work_items(task, choice)) / gpu.sm_count;
  // A swapped tile may have any height, and no row of a lower one is cheaper.
  has_any_height_ = config.has_fitted_height();
  if (has_any_height_) mean_tiles_ *= product(task.m) / product(round_up(task.m, config.tile.m));
  steps_ = product(ceil_div(task.k, config.tile.k));
  step_ = slowest({costs.step, megabytes * model.tiles.sm_read});
  step_alone_ = costs.step_alone;
  whole_card_ = slowest({plain.dram(), mean_tiles_ * steps_ * costs.step_energy});
  most_blocks_per_sm_ = config.blocks_per_sm;
  const Choice halved = choice.split(2, SplitK::Workspace);
  least_join_ = std::min({own_join.of(2), model.tiles.stream_start_up,
                          Candidate{task, halved, config, gpu, model}.workspace_reduction()});
}

double Bound::of_all() const {
  if (has_any_height_) return evenly_shared();
  const double unsplit =
      sweeping(steps_, at_least(mean_tiles_), at_least(mean_tiles_ / most_blocks_per_sm_));
  return std::min(unsplit, evenly_shared() + least_join_);
}

double Bound::of(const Candidate& variant) const {
  if (mean_tiles_ == 0) return 0;  // The family gave no bound.
  const Choice& choice = variant.choice;
  if (has_any_height_) return evenly_shared();
  if (choice.split_k == SplitK::Stream) return evenly_shared() + least_join_;
  const bool joins_itself = choice.splits > 1 && choice.split_k != SplitK::Workspace;
  const double items = mean_tiles_ * choice.splits;
  return sweeping(at_least(steps_ / choice.splits), at_least(items),
                  at_least(items / choice.blocks_per_sm)) +
         (joins_itself ? own_join_.of(choice.splits) : variant.workspace_reduction()) * kJustUnder;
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
