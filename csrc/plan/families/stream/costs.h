#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 1.761;             ///< The DRAM time, as a multiple of the common one
  double sm_read = 5.279;          ///< For each megabyte that one SM loads
  double short_run_dram = 0.1086;  ///< Extra DRAM time for each further piece of a cache line
  double short_row_dram = 0.03;    ///< The same for a DRAM page, in an M- or N-major operand
  double short_run_step = 0.08406;  ///< Extra SM time of a step, for the same
  double element_step = 0.01439;   ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.007987;   ///< Extra latency of a step that stages half precision
  double join = 0.07245;           ///< For each halving of the threads that split K
  double serial_join = 0.004;      ///< For each slice that a thread of the narrow kernel adds up
  double staged_element = 0.01;    ///< For each element that one of its threads stages in a step
  double reduction = 0.6807;       ///< The time of the reduction, as a multiple of the common one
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
    {"stream_dot", {0.6558, 0.4926, 0.676, 0.08446, 0.1887}},
    {"stream_dot_f64", {0.1137, 0.3291, 0.5329, 0.2096, 1.106}},
    {"stream_narrow_1", {1.218, 0.2741, 1.424, 0.1578, 0.07518}},
    {"stream_narrow_4", {1.732, 0.3565, 1.368, 0.4915, 0.1354}},
    {"stream_narrow_8", {0.3122, 0.308, 2.022, 1.704, 1.055}},
    {"stream_narrow_1_f64", {1.482, 0.1106, 1.317, 0.1216, 0.0596}},
    {"stream_narrow_8_f64", {0.2426, 0.4768, 1.566, 1.36, 2.519}},
    {"stream_outer_16x1", {1.383, 0.7047, 0.9586, 0.1335, 0.1539}},
    {"stream_outer_8x4", {2.316, 1.192, 0.727, 0.2121, 0.2165}},
    {"stream_outer_8x4_f64", {1.407, 1.339, 1.897, 0.203, 0.5621}},
    {"stream_mma_32x8", {1.342, 0.2983, 0.7052, 0.1331, 0.08219}},
    {"stream_mma_8x32", {0.8828, 0.2066, 0.9857, 0.3864, 0.9494}},
    {"stream_mma_32x16", {1.634, 0.3733, 1.104, 0.301, 0.3315}},
    {"stream_mma_16x32", {2.551, 0.4342, 0.9536, 0.2975, 0.2919}},
    {"stream_mma_32x32", {1.44, 0.2701, 0.9553, 0.218, 2.09}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
