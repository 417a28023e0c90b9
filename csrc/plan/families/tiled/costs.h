#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiled {

struct Costs {
  double word_loads = 0.1154;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Tiled>> kConfigCosts{{
    {"tiled_16x128", {2.951, 0.6323, 0.6593, 0.2662, 0.1926}},
    {"tiled_32x64", {2.809, 0.5533, 0.5681, 0.02479, 0.05453}},
    {"tiled_64x64", {3.348, 0.4188, 0.5287, 0.1631, 0.07214}},
    {"tiled_128x128", {5.463, 0.7985, 0.5691, 0.004769, 0.228}},
    {"tiled_256x128", {4.111, 1.434, 0.01329, 0.1194, 3.361}},
    {"tiled_f64", {1.8, 0.447, 0.5, 0.223, 0.741}},
    {"tiled_i32", {3.599, 0.4777, 0.01281, 0.007135, 0.001035}},
    {"tiled_i64", {5.872, 1.76, 0.2217, 1.632, 0.01055}},
    {"tiled_async_64x64", {3, 0.68, 0.75, 0.1, 0.3}},
    {"tiled_async_128x64", {3, 1.28, 1.4, 0.1, 0.5}},
    {"tiled_async_128x96", {3, 1.85, 2.0, 0.1, 0.7}},
    {"tiled_async_128x128", {3, 2.42, 2.6, 0.1, 1}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::tiled
