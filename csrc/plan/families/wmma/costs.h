#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wmma {

struct Costs {
  double word_loads = 0.722;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Wmma>> kConfigCosts{{
    {"wmma_8x128", {1.487, 0.4516, 0.5227, 0.0009633, 0.4503}},
    {"wmma_128x8", {0.7577, 0.2381, 1.061, 0.001978, 0.7786}},
    {"wmma_32x32", {0.9727, 0.2626, 0.6362, 0.2975, 0.5976}},
    {"wmma_64x64", {1.15, 0.3709, 0.5103, 0.2539, 1.272}},
    {"wmma_128x128", {1.331, 0.2182, 0.7376, 0.206, 2.992}},
    {"wmma_128x256", {2.288, 0.522, 1.498, 0.6661, 3.735}},
    {"wmma_swizzled_128x128", {1.69, 0.8417, 0.84, 0.158, 1.573}},
    {"wmma_swizzled_128x256", {1.992, 0.5004, 1.489, 0.3147, 2.639}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wmma
