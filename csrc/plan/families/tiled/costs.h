#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"
#include "plan/families/tiled/geometry.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.1343;  ///< Extra time of a step that loads 4 bytes at a time

  // The rest are for Load::Async.
  double transposed_panel = 0.0128;  ///< An SM's time for a K-major panel
  double copied_panel = 0.05775;     ///< The same for a panel that TMA cannot load
  double copied_latency = 0.1177;    ///< What the latter adds to the time of a block that is alone
  double crowding = 0.1939;     ///< The share of the empty places in a last wave that cost time
  double join_start_up = 2.14;  ///< To join the parts of a tile that stream-K has cut
  double join_part = 0.3103;    ///< For each of those parts
  double join_accumulator = 0.005753;  ///< For each of a thread's accumulators in each part
  double exposed_dram = 0.1947;        ///< The share of the lesser of DRAM and SM time that shows
  double dram = 2.037;                 ///< The factor on the time that DRAM takes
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
    {"tiled_16x128", {1.871, 0.6636, 0.8068, 0.1346, 0.3832}},
    {"tiled_32x64", {1.73, 0.5449, 0.8367, 0.02429, 0.3539}},
    {"tiled_64x64", {1.386, 0.4427, 0.7278, 0.1303, 0.9235}},
    {"tiled_128x128", {1.528, 0.7413, 0.7877, 0.004769, 4.263}},
    {"tiled_256x128", {1.058, 1.477, 0.01336, 0.1194, 6.718}},
    {"tiled_f64", {0.9329, 0.3816, 0.4076, 0.2184, 1.936}},
    {"tiled_i32", {3.859, 0.5433, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {3.955, 2.317, 0.2217, 2.64, 0.01055}},
}};

constexpr PerConfig<AsyncCosts, is_async> kAsyncCosts{{
    {"tiled_async_32x64", {1.884, 0.4068, 0.2369, 0.3965}},
    {"tiled_async_128x32", {2.225, 0.7192, 0.342, 0.7472}},
    {"tiled_async_64x64", {1.793, 0.6842, 0.3365, 0.5332}},
    {"tiled_async_128x64", {2.585, 1.215, 0.5326, 1.017}},
    {"tiled_async_64x128", {2.435, 1.19, 0.5596, 1.178}},
    {"tiled_async_128x96", {2.453, 1.747, 0.4209, 1.544}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table() && kAsyncCosts.follows_the_table(),
              "list each configuration's costs, in order");

}  // namespace tcmm::tiled
