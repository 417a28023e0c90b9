#pragma once

#include "core/multicast.h"
#include "plan/configs.h"

namespace tcmm {

/// Where split-K adds up its partial sums.
enum class SplitK : uint8_t {
  None,
  Workspace,  ///< In global memory, by a second kernel
  Cluster,    ///< In the shared memory of a cluster's blocks
  Block,      ///< Among the threads of a block
  Stream,     ///< Only the last wave's tiles are split, and `splits` is 1: see schedule/stream_k.h
};

/// One way to run a task.
struct Choice {
  int config_index = 0;
  int splits = 1;
  SplitK split_k = SplitK::None;
  Multicast multicast;
  int blocks_per_sm = 1;
  bool blocked_raster = false;  ///< See `raster_of` in schedule/shape.h
  bool copy_a = false;
  bool copy_b = false;
  int rows = 0;  ///< The height of a swapped tile. 0 stands for the configuration's

  bool operator==(const Choice&) const = default;

  constexpr const Config& config() const { return kConfigs[config_index]; }
  constexpr int tile_rows() const { return rows == 0 ? config().tile.m : rows; }
  constexpr int cluster_size() const {
    return multicast.blocks() * (split_k == SplitK::Cluster ? splits : 1);
  }

  constexpr Choice split(int count, SplitK where) const {
    Choice choice = *this;
    choice.splits = count;
    choice.split_k = where;
    return choice;
  }
};

}  // namespace tcmm
