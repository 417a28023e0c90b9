#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 2.038;              ///< The DRAM time, as a multiple of the common one
  double sm_read = 5.278;           ///< For each megabyte that one SM loads
  double short_run_dram = 0.07756;  ///< Extra DRAM time for each further piece of a cache line
  double short_run_step = 0.01513;  ///< Extra SM time of a step, for the same
  double short_row_dram = 0.04533;  ///< Extra DRAM time for each further piece of a DRAM page
  double element_step = 0.01593;    ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.008457;   ///< Extra latency of a step that stages half precision
  double join = 0.01576;            ///< For each halving of the threads that split K
  double serial_join = 0.004037;    ///< For each slice that a thread of the narrow kernel adds up
  double staged_element = 0.01994;  ///< For each element that one of its threads stages in a step
  double reduction = 0.7631;        ///< The time of the reduction, as a multiple of the common one

  // For half precision on tensor cores.
  double half_dram = 1.358;         ///< The DRAM time, as a multiple of the common one
  double half_long_lines = 0.4714;  ///< Extra time of that if a warp reads only a part of each line
  double half_sm_read = 24.33;      ///< For each megabyte that one SM's warps load
  double pair_loads = 0.07147;  ///< Extra SM time of a step, for each operand that is read in pairs
  double single_loads = 0.3981;     ///< The same for single halves
  double single_latency = 0.2846;   ///< Extra latency of such a step
  double k_major_line = 0.0005052;  ///< L1's time for each line of a K-major load
  double major_line = 0.0006967;    ///< The same for an M- or N-major one
  double strip = 0.09921;           ///< An SM's time for a block's strip of the general store
  double strip_latency = 0.6105;    ///< A block's time for the same
  double strip_megabyte = 0.1365;   ///< Added to the DRAM time for each megabyte that goes that way
  double addend_latency = 0.6;      ///< Added when the epilogue reads a matrix
  double half_join = 0.1039;        ///< An SM's time to add up a block's slices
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
    {"stream_dot", {1.024, 0.4712, 0.716, 0.1068, 0.03834}},
    {"stream_dot_f64", {0.1769, 0.3319, 0.6042, 0.1052, 1.016}},
    {"stream_narrow_1", {1.438, 0.2573, 1.504, 0.1524, 0.03103}},
    {"stream_narrow_4", {2.146, 0.3701, 1.51, 0.3394, 0.0531}},
    {"stream_narrow_8", {0.1255, 0.4313, 2.054, 1.691, 1.304}},
    {"stream_narrow_1_f64", {1.503, 0.1941, 0.8564, 0.09924, 0.05972}},
    {"stream_narrow_8_f64", {0.2275, 0.7224, 1.828, 0.9022, 2.364}},
    {"stream_outer_16x1", {0.9327, 0.8077, 1.585, 0.1117, 0.1151}},
    {"stream_outer_8x4", {2.268, 1.088, 0.7426, 0.2761, 0.1914}},
    {"stream_outer_8x4_f64", {1.983, 1.006, 1.304, 0.1686, 0.4885}},
    {"stream_mma_32x8", {1.085, 0.3414, 0.7289, 0.1144, 0.06065}},
    {"stream_mma_8x32", {1.583, 0.256, 0.9806, 0.2436, 0.1548}},
    {"stream_mma_32x16", {1.442, 0.4849, 1.006, 0.2909, 0.174}},
    {"stream_mma_16x32", {1.649, 0.5274, 0.9724, 0.2266, 0.2091}},
    {"stream_mma_32x32", {0.4773, 0.281, 1.049, 0.2362, 1.912}},
    {"stream_mma_half_k16", {1.534, 0.1835, 0.5309, 0.1588, 0.02542}},
    {"stream_mma_half_k32", {1.642, 0.3463, 1.048, 0.07517, 0.01734}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
