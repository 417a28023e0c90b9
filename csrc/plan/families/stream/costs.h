#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 2.037;               ///< The DRAM time, as a multiple of the common one
  double sm_read = 5.278;            ///< For each megabyte that one SM loads
  double short_run_dram = 0.08538;   ///< Extra DRAM time for each further piece of a cache line
  double short_run_step = 0.03348;   ///< Extra SM time of a step, for the same
  double short_row_dram = 0.04575;   ///< Extra DRAM time for each further piece of a DRAM page
  double element_step = 0.04804;     ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.01216;     ///< Extra latency of a step that stages half precision
  double join = 0.03989;             ///< For each halving of the threads that split K
  double serial_join = 0.005573;     ///< For each slice that a thread of the narrow kernel adds up
  double staged_element = 0.008422;  ///< For each element that one of its threads stages in a step
  double cluster = 0.4;              ///< To add up the splits of K in a cluster
  double cluster_rank = 0.03;        ///< For each block of that cluster
  double reduction = 0.7625;         ///< The time of the reduction, as a multiple of the common one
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
    {"stream_dot", {0.8098, 0.4912, 0.7478, 0.08151, 0.1051}},
    {"stream_dot_f64", {0.1309, 0.3365, 0.6624, 0.1259, 0.9224}},
    {"stream_narrow_1", {1.244, 0.2398, 1.403, 0.1394, 0.04088}},
    {"stream_narrow_4", {2.069, 0.3346, 1.064, 0.4807, 0.08873}},
    {"stream_narrow_8", {0.1725, 0.3551, 2.118, 1.653, 0.9558}},
    {"stream_narrow_1_f64", {1.417, 0.1589, 0.8646, 0.1457, 0.05996}},
    {"stream_narrow_8_f64", {0.2213, 0.6816, 1.838, 1.111, 2.029}},
    {"stream_outer_16x1", {1.027, 0.7692, 1.358, 0.1196, 0.1214}},
    {"stream_outer_8x4", {2.263, 1.117, 0.6111, 0.2254, 0.193}},
    {"stream_outer_8x4_f64", {1.728, 1.066, 1.805, 0.1665, 0.543}},
    {"stream_mma_32x8", {1.083, 0.3529, 0.72, 0.1137, 0.06196}},
    {"stream_mma_8x32", {1.204, 0.2605, 1.059, 0.2889, 0.3568}},
    {"stream_mma_32x16", {1.393, 0.4457, 1.009, 0.3111, 0.2359}},
    {"stream_mma_16x32", {1.866, 0.4877, 0.9143, 0.2224, 0.2144}},
    {"stream_mma_32x32", {0.7565, 0.2731, 1.005, 0.2336, 1.794}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
