#pragma once

#include <limits>

#include "plan/cost/candidate.h"

namespace tcmm {

/// Lower bounds on the estimates of one configuration's choices. A bound takes a small part of the
/// time of an estimate, and lets ranking pass over most choices.
class Bound {
 public:
  /// The least time that adding up the splits of K takes.
  struct Join {
    double start_up = 0;
    double each_split = 0;

    double of(int splits) const { return start_up + splits * each_split; }
  };

  /// Rules nothing out.
  Bound() = default;

  /// For a kernel that `tile_microseconds` estimates. `costs` must be the least that any variant of
  /// `plain` has. `own_join` is for splits in a cluster.
  Bound(const Candidate& plain, const BlockCosts& costs, Join own_join);

  /// For a kernel that `per_block_microseconds` estimates.
  Bound(const Candidate& plain, const BlockCosts& costs)
      : Bound(plain, costs, {.start_up = std::numeric_limits<double>::infinity()}) {}

  double of_all() const;
  double of(const Candidate& variant) const;

 private:
  double sweeping(double steps, double tiles_per_sm, double waves) const;
  double evenly_shared() const;

  double fixed_ = 0;
  double mean_tiles_ = 0;  ///< For each SM
  double steps_ = 0;       ///< Of a whole tile
  double step_ = 0;
  double step_alone_ = 0;
  double whole_card_ = 0;  ///< The time of DRAM and of the power limit, which no schedule shortens
  int most_blocks_per_sm_ = 1;
  bool has_any_height_ = false;
  Join own_join_;
  double least_join_ = 0;  ///< Of any way to split K
};

}  // namespace tcmm
