#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"
#include "plan/families/tiled/geometry.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.148;  ///< Extra time of a step that loads 4 bytes at a time

  // The rest are for Load::Async.
  double transposed_panel = 0.01302;  ///< An SM's time for a K-major panel
  double copied_panel = 0.04906;       ///< The same for a panel that TMA cannot load
  double copied_latency = 0.09782;  ///< What the latter adds to the time of a block that is alone
  double crowding = 0.1597;         ///< The share of the empty places in a last wave that cost time
  double join_start_up = 2.006;     ///< To join the parts of a tile that stream-K has cut
  double join_part = 0.3114;         ///< For each of those parts
  double join_accumulator = 0.00567;  ///< For each of a thread's accumulators in each part
  double dram = 2.045;                 ///< The factor on the time that DRAM takes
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
    {"tiled_16x128", {2.049, 0.6667, 0.8046, 0.1699, 0.2644}},
    {"tiled_32x64", {1.735, 0.5212, 0.8109, 0.0247, 0.3924}},
    {"tiled_64x64", {2.091, 0.4253, 0.6639, 0.1389, 0.5962}},
    {"tiled_128x128", {5.34, 0.7273, 0.5293, 0.004769, 2.956}},
    {"tiled_256x128", {2.035, 1.428, 0.01332, 0.1194, 5.745}},
    {"tiled_f64", {1.282, 0.4091, 0.4263, 0.2223, 1.686}},
    {"tiled_i32", {4.077, 0.5287, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {4.215, 2.312, 0.2217, 1.941, 0.01055}},
}};

constexpr PerConfig<AsyncCosts, is_async> kAsyncCosts{{
    {"tiled_async_32x64", {1.877, 0.4135, 0.2345, 0.4409}},
    {"tiled_async_128x32", {2.191, 0.7018, 0.3818, 0.8312}},
    {"tiled_async_64x64", {2.013, 0.7006, 0.3029, 0.5761}},
    {"tiled_async_128x64", {3.401, 1.273, 0.3689, 0.8691}},
    {"tiled_async_64x128", {3.163, 1.231, 0.4882, 1.024}},
    {"tiled_async_128x96", {3.609, 1.834, 0.3153, 1.149}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table() && kAsyncCosts.follows_the_table(),
              "list each configuration's costs, in order");

}  // namespace tcmm::tiled
