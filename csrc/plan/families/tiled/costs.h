#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"
#include "plan/families/tiled/geometry.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.127;  ///< Extra time of a step that loads 4 bytes at a time

  // The rest are for Load::Async.
  double transposed_panel = 0.009462;  ///< An SM's time for a K-major panel
  double copied_panel = 0.04899;       ///< The same for a panel that TMA cannot load
  double copied_latency = 0.04499;  ///< What the latter adds to the time of a block that is alone
  double crowding = 0.2085;         ///< The share of the empty places in a last wave that cost time
  double join_start_up = 1.284;     ///< To join the parts of a tile that stream-K has cut
  double join_part = 0.333;         ///< For each of those parts
  double join_accumulator = 0.007418;  ///< For each of a thread's accumulators in each part
  double dram = 1.382;                 ///< The factor on the time that DRAM takes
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
    {"tiled_16x128", {1.856, 0.6367, 0.9418, 0.2279, 0.2114}},
    {"tiled_32x64", {2.435, 0.511, 0.673, 0.02474, 0.2982}},
    {"tiled_64x64", {2.389, 0.4256, 0.6278, 0.1428, 0.5321}},
    {"tiled_128x128", {5.739, 0.7733, 0.7421, 0.004769, 0.4364}},
    {"tiled_256x128", {2.911, 1.436, 0.0133, 0.1194, 4.729}},
    {"tiled_f64", {1.676, 0.5478, 0.482, 0.223, 1.424}},
    {"tiled_i32", {4.846, 0.5539, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {4.513, 2.373, 0.2217, 1.828, 0.01055}},
}};

constexpr PerConfig<AsyncCosts, is_async> kAsyncCosts{{
    {"tiled_async_32x64", {1.932, 0.4209, 0.2809, 0.4537}},
    {"tiled_async_128x32", {2.788, 0.7126, 0.361, 0.7259}},
    {"tiled_async_64x64", {1.895, 0.7016, 0.3324, 0.6184}},
    {"tiled_async_128x64", {4.265, 1.285, 0.3901, 0.5927}},
    {"tiled_async_64x128", {2.569, 1.236, 0.5576, 1.107}},
    {"tiled_async_128x96", {3.977, 1.854, 0.3339, 0.6506}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table() && kAsyncCosts.follows_the_table(),
              "list each configuration's costs, in order");

}  // namespace tcmm::tiled
