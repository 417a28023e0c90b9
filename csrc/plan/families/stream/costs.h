#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 1.242;              ///< The DRAM time, as a multiple of the common one
  double sm_read = 8.006;           ///< For each megabyte that one SM loads
  double short_run_dram = 0.08025;  ///< Extra DRAM time for each further piece of a cache line
  double short_run_step = 0.07539;  ///< Extra SM time of a step, for the same
  double element_step = 0.1936;     ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.06701;    ///< Extra latency of a step that stages half precision
  double join = 0.08013;            ///< For each halving of the threads that split K
  double reduction = 0.8395;        ///< The time of the reduction, as a multiple of the common one
};

/// A step is one iteration of the loop over K. Its loads are all in flight together.
struct ConfigCosts {
  double start_up;        ///< A launch that does almost nothing
  double step;            ///< An SM's time for a block's step
  double step_latency;    ///< A block's time for a step, however idle its SM is
  double finish;          ///< An SM's time for the rest of a block
  double finish_latency;  ///< A block's time for the same
};

// clang-format off
constexpr PerConfig<ConfigCosts, in_family<Family::Stream>> kConfigCosts{{
    {"stream_dot", {0.7279, 0.5336, 0.7216, 0.0448, 0.1624}},
    {"stream_dot_f64", {0.4614, 0.2692, 0.5985, 0.2314, 0.6634}},
    {"stream_narrow_1", {1, 0.12, 0.8, 0.15, 0.6}},
    {"stream_narrow_1_deep", {1, 0.12, 0.8, 0.15, 0.6}},
    {"stream_narrow_4", {1.492, 0.3716, 1.43, 0.4186, 0.3148}},
    {"stream_narrow_8", {0.9918, 0.3441, 1.993, 1.464, 0.5708}},
    {"stream_narrow_16", {1.281, 0.2433, 1.853, 2.053, 1.157}},
    {"stream_narrow_1_f64", {1, 0.1, 0.8, 0.15, 0.6}},
    {"stream_narrow_1_deep_f64", {1, 0.1, 0.8, 0.15, 0.6}},
    {"stream_narrow_4_f64", {1.574, 0.3755, 1.461, 0.3227, 0.8291}},
    {"stream_narrow_8_f64", {0.3711, 0.5441, 1.585, 1.091, 0.7722}},
    {"stream_outer_16x1", {1.374, 0.6379, 1.181, 0.1093, 0.2135}},
    {"stream_outer_8x4", {0.9196, 1.325, 1.633, 0.2286, 0.4079}},
    {"stream_outer_8x1_f64", {0.9188, 0.2951, 1.34, 0.2496, 0.397}},
    {"stream_outer_8x4_f64", {2.037, 0.757, 1.424, 0.2455, 0.5363}},
    {"stream_mma_32x8", {1.525, 0.215, 0.3222, 0.1249, 0.1906}},
    {"stream_mma_8x32", {1.348, 0.2676, 0.9241, 0.2346, 0.4242}},
    {"stream_mma_32x16", {1.482, 0.5101, 0.9786, 0.1858, 0.3958}},
    {"stream_mma_16x32", {1.437, 0.639, 1.074, 0.1442, 0.5092}},
    {"stream_mma_32x32", {1.354, 0.3598, 0.8441, 0.1699, 1.889}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
