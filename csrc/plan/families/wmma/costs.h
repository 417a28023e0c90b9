#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wmma {

struct Costs {
  double word_loads = 1.158;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Wmma>> kConfigCosts{{
    {"wmma_8x128", {1.241, 0.4857, 0.6112, 0.0009635, 0.1532}},
    {"wmma_128x8", {0.3742, 0.3421, 1.143, 0.001978, 0.7293}},
    {"wmma_32x32", {0.6768, 0.2547, 0.6908, 0.3204, 0.7244}},
    {"wmma_64x64", {1.228, 0.3089, 0.4986, 0.3551, 1.277}},
    {"wmma_128x128", {1.004, 0.2026, 0.8075, 0.1901, 2.758}},
    {"wmma_128x256", {2.251, 0.5222, 1.579, 0.6008, 3.177}},
    {"wmma_swizzled_128x128", {1.852, 0.8516, 0.6689, 0.178, 1.276}},
    {"wmma_swizzled_128x256", {1.782, 0.5008, 1.434, 0.3527, 2.191}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wmma
