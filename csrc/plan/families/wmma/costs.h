#pragma once

#include "plan/cost/costs.h"
#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wmma {

struct Costs {
  double word_loads = 0.6266;  ///< Extra time of a step that loads 4 bytes at a time
};

// clang-format off
constexpr PerConfig<BlockCosts, in_family<Family::Wmma>> kConfigCosts{{
    {"wmma_8x128", {1.054, 0.4047, 0.7312, 0.0009632, 0.6354}},
    {"wmma_128x8", {1.27, 0.3708, 0.8759, 0.001978, 0.4974}},
    {"wmma_32x32", {0.691, 0.2404, 0.7216, 0.3122, 0.7496}},
    {"wmma_64x64", {0.9915, 0.3686, 0.576, 0.2906, 1.374}},
    {"wmma_128x128", {1.285, 0.2167, 0.7668, 0.2181, 3.05}},
    {"wmma_128x256", {2.184, 0.5217, 1.513, 0.7915, 3.707}},
    {"wmma_swizzled_128x128", {1.352, 0.8611, 0.9375, 0.1343, 1.721}},
    {"wmma_swizzled_128x256", {2.122, 0.4998, 1.473, 0.2612, 2.585}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wmma
