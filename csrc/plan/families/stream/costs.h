#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::stream {

/// An "extra" is a fraction of the time that it adds to.
struct Costs {
  double dram = 1.25;            ///< The DRAM time, as a multiple of the common one
  double sm_read = 10;           ///< For each megabyte that one SM loads
  double short_run_dram = 0.05;  ///< Extra DRAM time for each further piece of a cache line
  double short_run_step = 0.3;   ///< Extra SM time of a step, for the same
  double element_step = 0.5;     ///< Extra SM time of a step that cannot load vectors
  double half_latency = 0.3;     ///< Extra latency of a step that stages half precision
  double join = 0.04;            ///< For each halving of the threads that split K
  double reduction = 0.8;        ///< The time of the reduction, as a multiple of the common one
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
    {"stream_dot", {1, 0.2, 0.6, 0.15, 0.4}},
    {"stream_dot_f64", {1, 0.2, 0.6, 0.15, 0.4}},
    {"stream_narrow_1", {1, 0.12, 0.8, 0.15, 0.6}},
    {"stream_narrow_4", {1, 0.2, 0.9, 0.25, 0.7}},
    {"stream_narrow_8", {1, 0.3, 1, 0.35, 0.8}},
    {"stream_narrow_16", {1, 0.28, 1, 0.55, 1}},
    {"stream_narrow_1_f64", {1, 0.1, 0.8, 0.15, 0.6}},
    {"stream_narrow_4_f64", {1, 0.18, 0.9, 0.3, 0.7}},
    {"stream_narrow_8_f64", {1, 0.3, 1, 0.45, 0.8}},
    {"stream_outer_16x1", {1, 0.3, 1, 0.15, 0.4}},
    {"stream_outer_8x4", {1, 0.45, 1, 0.25, 0.5}},
    {"stream_outer_8x1_f64", {1, 0.3, 1, 0.15, 0.4}},
    {"stream_outer_8x4_f64", {1, 0.8, 1, 0.25, 0.5}},
    {"stream_mma_32x8", {1, 0.3, 1, 0.15, 0.4}},
    {"stream_mma_8x32", {1, 0.3, 1, 0.15, 0.4}},
    {"stream_mma_32x16", {1, 0.3, 1, 0.15, 0.4}},
    {"stream_mma_16x32", {1, 0.3, 1, 0.15, 0.4}},
    {"stream_mma_32x32", {1, 0.3, 1, 0.15, 0.4}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::stream
