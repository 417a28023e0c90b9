#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"
#include "plan/families/tiled/geometry.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.1484;  ///< Extra time of a step that loads 4 bytes at a time

  // The rest are for Load::Async.
  double transposed_panel = 0.01535;  ///< An SM's time for a K-major panel
  double copied_panel = 0.04848;       ///< The same for a panel that TMA cannot load
  double copied_latency = 0.1029;  ///< What the latter adds to the time of a block that is alone
  double crowding = 0.1557;         ///< The share of the empty places in a last wave that cost time
  double join_start_up = 2.009;     ///< To join the parts of a tile that stream-K has cut
  double join_part = 0.3235;         ///< For each of those parts
  double join_accumulator = 0.005384;  ///< For each of a thread's accumulators in each part
  double dram = 2.064;                 ///< The factor on the time that DRAM takes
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
    {"tiled_16x128", {1.891, 0.6673, 0.7984, 0.1428, 0.3452}},
    {"tiled_32x64", {1.601, 0.5283, 0.823, 0.0246, 0.4418}},
    {"tiled_64x64", {1.685, 0.4298, 0.6983, 0.141, 0.7888}},
    {"tiled_128x128", {1.984, 0.7367, 0.7889, 0.004769, 3.925}},
    {"tiled_256x128", {1.374, 1.455, 0.01334, 0.1194, 6.273}},
    {"tiled_f64", {1.094, 0.3759, 0.4094, 0.2203, 1.964}},
    {"tiled_i32", {3.945, 0.5181, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {4.157, 2.291, 0.2217, 2.439, 0.01055}},
}};

constexpr PerConfig<AsyncCosts, is_async> kAsyncCosts{{
    {"tiled_async_32x64", {1.773, 0.4141, 0.2353, 0.4737}},
    {"tiled_async_128x32", {2.056, 0.72, 0.3588, 0.8925}},
    {"tiled_async_64x64", {1.838, 0.7055, 0.3104, 0.6361}},
    {"tiled_async_128x64", {2.982, 1.277, 0.395, 1.079}},
    {"tiled_async_64x128", {2.594, 1.234, 0.5022, 1.278}},
    {"tiled_async_128x96", {2.647, 1.829, 0.3752, 1.653}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table() && kAsyncCosts.follows_the_table(),
              "list each configuration's costs, in order");

}  // namespace tcmm::tiled
