#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wmma {

struct Costs {
  double word_loads = 0.5522;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Wmma>> kConfigCosts{{
    {"wmma_8x128", {1.05, 0.3875, 0.7026, 0.000963, 0.6648}},
    {"wmma_128x8", {1.394, 0.3997, 0.8368, 0.001978, 0.4225}},
    {"wmma_32x32", {0.6071, 0.2487, 0.7477, 0.3018, 0.718}},
    {"wmma_64x64", {0.8945, 0.3522, 0.5798, 0.2728, 1.467}},
    {"wmma_128x128", {1.256, 0.2132, 0.739, 0.2088, 3.122}},
    {"wmma_128x256", {2.091, 0.5215, 1.448, 0.8036, 3.844}},
    {"wmma_swizzled_128x128", {1.219, 0.8449, 0.9154, 0.1162, 1.838}},
    {"wmma_swizzled_128x256", {2.029, 0.4993, 1.46, 0.2265, 2.642}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wmma
