#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"
#include "plan/families/tiled/geometry.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.1154;  ///< Extra time of a step that loads 4 bytes at a time

  // The rest are for Load::Async.
  double transposed_panel = 0.017;  ///< An SM's time for a K-major panel
  double copied_panel = 0.07;       ///< The same for a panel that TMA cannot load
  double copied_latency = 0.1;      ///< What the latter adds to the time of a block that is alone
  double crowding = 0.6;            ///< The share of the empty places in a last wave that cost time
  double join_start_up = 1;         ///< To join the parts of a tile that stream-K has cut
  double join_part = 0.25;          ///< For each of those parts
  double join_accumulator = 0.006;  ///< For each of a thread's accumulators in each part
  double dram = 1.35;               ///< The factor on the time that DRAM takes
};

/// A step is one K tile.
struct AsyncCosts {
  double start_up;  ///< A launch that does almost nothing
  double step;      ///< An SM's time for a block's step, if it never waited
  double stall;     ///< What a step waits for, if its warps have their schedulers to themselves
  double store;     ///< An SM's time for a tile's epilogue
};

// clang-format off
constexpr PerConfig<BlockCosts, loads_through_registers> kConfigCosts{{
    {"tiled_16x128", {2.951, 0.6323, 0.6593, 0.2662, 0.1926}},
    {"tiled_32x64", {2.809, 0.5533, 0.5681, 0.02479, 0.05453}},
    {"tiled_64x64", {3.348, 0.4188, 0.5287, 0.1631, 0.07214}},
    {"tiled_128x128", {5.463, 0.7985, 0.5691, 0.004769, 0.228}},
    {"tiled_256x128", {4.111, 1.434, 0.01329, 0.1194, 3.361}},
    {"tiled_f64", {1.8, 0.447, 0.5, 0.223, 0.741}},
    {"tiled_i32", {3.599, 0.4777, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {5.872, 1.76, 0.2217, 1.632, 0.01055}},
}};

constexpr PerConfig<AsyncCosts, is_async> kAsyncCosts{{
    {"tiled_async_32x64", {3.2, 0.385, 0.22, 0.25}},
    {"tiled_async_128x32", {3.5, 0.675, 0.33, 0.45}},
    {"tiled_async_64x64", {3.5, 0.675, 0.3, 0.4}},
    {"tiled_async_128x64", {3.8, 1.24, 0.3, 0.65}},
    {"tiled_async_64x128", {4.5, 1.16, 0.45, 0.95}},
    {"tiled_async_128x96", {4.2, 1.85, 0.35, 1.1}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table() && kAsyncCosts.follows_the_table(),
              "list each configuration's costs, in order");

}  // namespace tcmm::tiled
