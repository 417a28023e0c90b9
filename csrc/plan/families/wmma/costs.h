#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wmma {

struct Costs {
  double word_loads = 0.7074;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Wmma>> kConfigCosts{{
    {"wmma_8x128", {1.376, 0.4518, 0.5943, 0.0009646, 0.3463}},
    {"wmma_128x8", {1.338, 0.4747, 0.7219, 0.001979, 0.3245}},
    {"wmma_32x32", {0.8309, 0.3983, 0.5626, 0.3028, 0.6873}},
    {"wmma_64x64", {1.01, 0.4721, 0.3946, 0.3733, 1.262}},
    {"wmma_128x128", {1.064, 0.3219, 0.8519, 0.1609, 3.118}},
    {"wmma_128x256", {2.969, 0.522, 1.625, 0.59, 3.372}},
    {"wmma_swizzled_128x128", {1.5, 0.5, 0.8, 0.3, 1.5}},
    {"wmma_swizzled_128x256", {2.5, 0.5, 1.2, 0.59, 1.5}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wmma
