#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"
#include "plan/families/tiled/geometry.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.1353;  ///< Extra time of a step that loads 4 bytes at a time

  // The rest are for Load::Async.
  double transposed_panel = 0.01186;  ///< An SM's time for a K-major panel
  double copied_panel = 0.05536;      ///< The same for a panel that TMA cannot load
  double copied_latency = 0.1161;     ///< What the latter adds to the time of a block that is alone
  double crowding = 0.1988;      ///< The share of the empty places in a last wave that cost time
  double join_start_up = 2.115;  ///< To join the parts of a tile that stream-K has cut
  double join_part = 0.2984;     ///< For each of those parts
  double join_accumulator = 0.00536;  ///< For each of a thread's accumulators in each part
  double exposed_dram = 0.1597;       ///< The share of the lesser of DRAM and SM time that shows
  double dram = 2.113;                ///< The factor on the time that DRAM takes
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
    {"tiled_16x128", {1.76, 0.6556, 0.7961, 0.1334, 0.3998}},
    {"tiled_32x64", {1.622, 0.536, 0.8235, 0.02436, 0.3599}},
    {"tiled_64x64", {1.401, 0.4396, 0.7085, 0.1321, 0.8609}},
    {"tiled_128x128", {1.581, 0.7348, 0.785, 0.004769, 4.105}},
    {"tiled_256x128", {1.096, 1.464, 0.01335, 0.1194, 6.463}},
    {"tiled_f64", {0.9507, 0.3637, 0.4066, 0.2184, 1.898}},
    {"tiled_i32", {3.834, 0.5117, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {4.017, 2.308, 0.2217, 2.678, 0.01055}},
}};

constexpr PerConfig<AsyncCosts, is_async> kAsyncCosts{{
    {"tiled_async_32x64", {1.764, 0.4036, 0.2352, 0.4306}},
    {"tiled_async_128x32", {2.109, 0.7054, 0.3581, 0.7749}},
    {"tiled_async_64x64", {1.781, 0.6844, 0.3131, 0.5513}},
    {"tiled_async_128x64", {2.594, 1.214, 0.5063, 1.053}},
    {"tiled_async_64x128", {2.482, 1.185, 0.5492, 1.215}},
    {"tiled_async_128x96", {2.413, 1.748, 0.3993, 1.605}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table() && kAsyncCosts.follows_the_table(),
              "list each configuration's costs, in order");

}  // namespace tcmm::tiled
