#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 1.809;              ///< The DRAM time, as a multiple of the common one
  double sm_read = 6.689;           ///< For each megabyte that one SM loads
  double short_run_dram = 0.1172;  ///< Extra DRAM time for each further piece of a cache line
  double short_run_step = 0.1176;  ///< Extra SM time of a step, for the same
  double element_step = 0.02649;     ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.01504;    ///< Extra latency of a step that stages half precision
  double join = 0.07578;            ///< For each halving of the threads that split K
  double reduction = 0.6931;        ///< The time of the reduction, as a multiple of the common one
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
    {"stream_dot", {0.6595, 0.4507, 0.671, 0.1113, 0.1954}},
    {"stream_dot_f64", {0.2104, 0.2887, 0.5189, 0.264, 1.063}},
    {"stream_narrow_1", {1.339, 0.1215, 1.363, 0.2818, 0.1474}},
    {"stream_narrow_1_deep", {1.21, 0.1433, 1.817, 0.1694, 0.5315}},
    {"stream_narrow_4", {1.65, 0.3368, 1.171, 0.3247, 0.2055}},
    {"stream_narrow_8", {0.4801, 0.3188, 2.138, 1.52, 0.6256}},
    {"stream_narrow_16", {1.662, 0.2642, 1.791, 2.175, 1.339}},
    {"stream_narrow_1_f64", {1.399, 0.117, 1.228, 0.1552, 0.1706}},
    {"stream_narrow_1_deep_f64", {1.145, 0.1002, 1.672, 0.1503, 0.2657}},
    {"stream_narrow_4_f64", {1.166, 0.3517, 1.507, 0.5563, 0.5593}},
    {"stream_narrow_8_f64", {0.3688, 0.5007, 1.608, 1.307, 2.061}},
    {"stream_outer_16x1", {1.403, 0.7585, 0.9593, 0.0857, 0.1836}},
    {"stream_outer_8x4", {2.396, 1.171, 0.9334, 0.1483, 0.2653}},
    {"stream_outer_8x1_f64", {1.487, 0.2714, 0.7341, 0.2989, 0.2446}},
    {"stream_outer_8x4_f64", {1.245, 1.231, 1.798, 0.2546, 0.5726}},
    {"stream_mma_32x8", {1.438, 0.2444, 0.6392, 0.124, 0.1267}},
    {"stream_mma_8x32", {1.118, 0.212, 0.9713, 0.3259, 0.6501}},
    {"stream_mma_32x16", {1.438, 0.3788, 1.127, 0.2648, 0.3364}},
    {"stream_mma_16x32", {2.435, 0.4805, 0.9644, 0.1928, 0.427}},
    {"stream_mma_32x32", {1.291, 0.3378, 1.069, 0.199, 1.933}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
