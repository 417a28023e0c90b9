#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wmma {

struct Costs {
  double word_loads = 0.5768;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Wmma>> kConfigCosts{{
    {"wmma_8x128", {1.118, 0.3987, 0.6938, 0.000963, 0.7037}},
    {"wmma_128x8", {1.301, 0.4182, 0.9741, 0.001978, 0.4007}},
    {"wmma_32x32", {0.6964, 0.2651, 0.7703, 0.2874, 0.734}},
    {"wmma_64x64", {0.9083, 0.3721, 0.6304, 0.2464, 1.454}},
    {"wmma_128x128", {1.287, 0.2157, 0.7339, 0.2079, 3.218}},
    {"wmma_128x256", {2.091, 0.5215, 1.472, 0.8029, 3.87}},
    {"wmma_swizzled_128x128", {1.386, 0.8499, 0.8792, 0.1145, 1.931}},
    {"wmma_swizzled_128x256", {2.06, 0.4993, 1.522, 0.2258, 2.745}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wmma
