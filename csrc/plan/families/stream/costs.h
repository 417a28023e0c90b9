#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 2.015;               ///< The DRAM time, as a multiple of the common one
  double sm_read = 5.278;            ///< For each megabyte that one SM loads
  double short_run_dram = 0.0849;   ///< Extra DRAM time for each further piece of a cache line
  double short_run_step = 0.01795;   ///< Extra SM time of a step, for the same
  double short_row_dram = 0.05097;   ///< Extra DRAM time for each further piece of a DRAM page
  double element_step = 0.0371;     ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.01163;     ///< Extra latency of a step that stages half precision
  double join = 0.03371;             ///< For each halving of the threads that split K
  double serial_join = 0.005184;     ///< For each slice that a thread of the narrow kernel adds up
  double staged_element = 0.01209;  ///< For each element that one of its threads stages in a step
  double cluster = 0.4;              ///< To add up the splits of K in a cluster
  double cluster_rank = 0.03;        ///< For each block of that cluster
  double reduction = 0.7465;         ///< The time of the reduction, as a multiple of the common one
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
    {"stream_dot", {0.8937, 0.4567, 0.7045, 0.1311, 0.08559}},
    {"stream_dot_f64", {0.1363, 0.331, 0.6304, 0.1231, 0.9482}},
    {"stream_narrow_1", {1.304, 0.2522, 1.474, 0.1446, 0.03936}},
    {"stream_narrow_4", {1.896, 0.3563, 1.498, 0.41, 0.0766}},
    {"stream_narrow_8", {0.1703, 0.4139, 2.133, 1.631, 0.931}},
    {"stream_narrow_1_f64", {1.396, 0.184, 0.8276, 0.1401, 0.05924}},
    {"stream_narrow_8_f64", {0.2209, 0.6821, 1.78, 1.019, 1.983}},
    {"stream_outer_16x1", {1.042, 0.7629, 1.445, 0.138, 0.1206}},
    {"stream_outer_8x4", {2.264, 1.075, 0.6217, 0.2818, 0.1934}},
    {"stream_outer_8x4_f64", {1.794, 1.024, 1.607, 0.1664, 0.524}},
    {"stream_mma_32x8", {1.114, 0.3358, 0.7026, 0.1128, 0.06194}},
    {"stream_mma_8x32", {1.188, 0.2554, 1.062, 0.2862, 0.3136}},
    {"stream_mma_32x16", {1.415, 0.4694, 0.9939, 0.3122, 0.219}},
    {"stream_mma_16x32", {1.775, 0.5053, 0.9201, 0.2255, 0.2128}},
    {"stream_mma_32x32", {0.6793, 0.2745, 1.006, 0.2341, 1.852}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
