#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 1.792;              ///< The DRAM time, as a multiple of the common one
  double sm_read = 5.276;           ///< For each megabyte that one SM loads
  double short_run_dram = 0.08391;  ///< Extra DRAM time for each further piece of a cache line
  double short_run_step = 0.04502;  ///< Extra SM time of a step, for the same
  double short_row_dram = 0.04337;  ///< Extra DRAM time for each further piece of a DRAM page
  double element_step = 0.06207;    ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.014;      ///< Extra latency of a step that stages half precision
  double join = 0.0449;             ///< For each halving of the threads that split K
  double serial_join = 0.006145;    ///< For each slice that a thread of the narrow kernel adds up
  double staged_element = 0.0079;   ///< For each element that one of its threads stages in a step
  double reduction = 0.7965;        ///< The time of the reduction, as a multiple of the common one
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
    {"stream_dot", {0.7799, 0.4954, 0.7305, 0.07863, 0.1063}},
    {"stream_dot_f64", {0.1339, 0.3584, 0.6105, 0.1374, 0.9929}},
    {"stream_narrow_1", {1.137, 0.294, 1.35, 0.1103, 0.04407}},
    {"stream_narrow_4", {1.699, 0.349, 1.089, 0.4453, 0.1047}},
    {"stream_narrow_8", {0.2138, 0.3464, 2.066, 1.584, 0.901}},
    {"stream_narrow_1_f64", {0.9206, 0.1296, 1.314, 0.1399, 0.05997}},
    {"stream_narrow_8_f64", {0.2224, 0.4651, 1.556, 1.261, 2.462}},
    {"stream_outer_16x1", {1.448, 0.7038, 0.9177, 0.1223, 0.1208}},
    {"stream_outer_8x4", {2.324, 1.189, 0.6286, 0.1964, 0.1957}},
    {"stream_outer_8x4_f64", {1.273, 1.249, 1.968, 0.1675, 0.5563}},
    {"stream_mma_32x8", {1.182, 0.4022, 0.7831, 0.1167, 0.06238}},
    {"stream_mma_8x32", {1.2, 0.2477, 0.9262, 0.29, 0.4945}},
    {"stream_mma_32x16", {1.434, 0.4123, 1.077, 0.3065, 0.2763}},
    {"stream_mma_16x32", {2.442, 0.4711, 0.9668, 0.219, 0.2202}},
    {"stream_mma_32x32", {1.237, 0.2698, 1.014, 0.2325, 2.059}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
