#pragma once

#include "plan/configs.h"
#include "plan/schedule.h"

namespace tcmm {

/// One way to run a task.
struct Choice {
  int row = 0;  ///< Of the configuration table
  int splits = 1;
  bool splits_on_chip = false;  ///< In a cluster or a block; else through the workspace
  Sharing sharing;
  int blocks_per_sm = 1;
  bool in_squares = false;  ///< See `order_of`
  bool copy_a = false;
  bool copy_b = false;

  bool operator==(const Choice&) const = default;

  constexpr const Config& config() const { return kConfigs[row]; }
  constexpr bool splits_in_cluster() const {
    return splits_on_chip && config().family == Family::Wgmma;
  }
  constexpr int cluster_size() const { return splits_in_cluster() ? splits : sharing.blocks(); }
  constexpr bool splits_in_workspace() const { return splits > 1 && !splits_on_chip; }
};

}  // namespace tcmm
