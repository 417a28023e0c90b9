#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wmma {

struct Costs {
  double word_loads = 0.5661;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Wmma>> kConfigCosts{{
    {"wmma_8x128", {1.01, 0.4014, 0.734, 0.0009631, 0.6547}},
    {"wmma_128x8", {1.327, 0.3938, 0.8673, 0.001978, 0.4286}},
    {"wmma_32x32", {0.6482, 0.2476, 0.7265, 0.3132, 0.7516}},
    {"wmma_64x64", {0.9612, 0.3731, 0.5815, 0.2884, 1.402}},
    {"wmma_128x128", {1.256, 0.2159, 0.7701, 0.2175, 3.077}},
    {"wmma_128x256", {2.118, 0.5215, 1.512, 0.824, 3.756}},
    {"wmma_swizzled_128x128", {1.315, 0.8647, 0.9418, 0.1195, 1.746}},
    {"wmma_swizzled_128x256", {2.114, 0.4994, 1.48, 0.2312, 2.595}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wmma
