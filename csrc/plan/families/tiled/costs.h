#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"
#include "plan/families/tiled/geometry.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.141;  ///< Extra time of a step that loads 4 bytes at a time

  // The rest are for Load::Async.
  double transposed_panel = 0.0134;  ///< An SM's time for a K-major panel
  double copied_panel = 0.0481;      ///< The same for a panel that TMA cannot load
  double copied_latency = 0.1041;    ///< What the latter adds to the time of a block that is alone
  double crowding = 0.16;       ///< The share of the empty places in a last wave that cost time
  double join_start_up = 2.05;  ///< To join the parts of a tile that stream-K has cut
  double join_part = 0.2992;    ///< For each of those parts
  double join_accumulator = 0.005486;  ///< For each of a thread's accumulators in each part
  double exposed_dram = 0.1392;        ///< The share of the lesser of DRAM and SM time that shows
  double dram = 1.763;                 ///< The factor on the time that DRAM takes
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
    {"tiled_16x128", {1.801, 0.6626, 0.7976, 0.132, 0.3823}},
    {"tiled_32x64", {1.586, 0.5252, 0.8146, 0.02446, 0.4406}},
    {"tiled_64x64", {1.67, 0.4307, 0.6924, 0.132, 0.8041}},
    {"tiled_128x128", {1.606, 0.7281, 0.7872, 0.004769, 4.05}},
    {"tiled_256x128", {1.13, 1.446, 0.01335, 0.1194, 6.363}},
    {"tiled_f64", {0.9679, 0.3424, 0.4027, 0.2184, 1.989}},
    {"tiled_i32", {3.942, 0.5143, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {4.141, 2.295, 0.2217, 2.672, 0.01055}},
}};

constexpr PerConfig<AsyncCosts, is_async> kAsyncCosts{{
    {"tiled_async_32x64", {1.756, 0.402, 0.2374, 0.4403}},
    {"tiled_async_128x32", {2.057, 0.6968, 0.3526, 0.8112}},
    {"tiled_async_64x64", {1.858, 0.6859, 0.3062, 0.563}},
    {"tiled_async_128x64", {2.828, 1.236, 0.4125, 1.013}},
    {"tiled_async_64x128", {2.748, 1.21, 0.4802, 1.089}},
    {"tiled_async_128x96", {2.761, 1.782, 0.3546, 1.439}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table() && kAsyncCosts.follows_the_table(),
              "list each configuration's costs, in order");

}  // namespace tcmm::tiled
