#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiny {

struct Costs {
  double slab_dram = 1.884;        ///< The slab kernel's DRAM time, as a multiple of the common one
  double direct_dram = 1.701;      ///< The same for the direct kernel
  double scattered_load = 0.4123;  ///< Each further cache line of a load, relative to the first
  double slice_join = 0.05014;     ///< For each halving of the threads that split K
};

struct SlabCosts {
  double start_up;       ///< A launch that does almost nothing
  double step;           ///< An SM's time for a warp to accumulate one term of K
  double step_alone;     ///< The latency of one term
  double plain_store;    ///< A warp's store with at most a bias
  double general_store;  ///< The same with any other epilogue
};

/// A trip is one iteration of the loop over K. Its loads are all in flight together.
struct DirectCosts {
  double start_up;         ///< A launch that does almost nothing
  double cache_line;       ///< An SM's time for each cache line that a block's warps touch
  double trip_latency;     ///< The wait for a trip's loads
  double trip_issue;       ///< An SM's time to issue a block's trip
  double store;            ///< A block's epilogue
  double scattered_store;  ///< Added when neighbouring threads take rows, and not columns
};

constexpr bool copies_slabs(const Config& config) { return config.load == Load::Slabs; }

constexpr bool reads_directly(const Config& config) {
  return config.family == Family::Tiny && !copies_slabs(config);
}

// clang-format off
constexpr PerConfig<SlabCosts, copies_slabs> kSlabCosts{{
    {"tiny_f32", {2.339, 0.01765, 0.109, 0.003305, 0.3}},
    {"tiny_f64", {2.853, 0.0181, 0.09376, 0.09574, 0.3}},
    {"tiny_c64", {1.619, 0.0321, 0.03008, 0.2351, 0.3}},
    {"tiny_c128", {1.619, 0.0642, 0.06016, 0.4702, 0.6}},
}};

constexpr PerConfig<DirectCosts, reads_directly> kDirectCosts{{
    {"tiny_direct_1", {0.6075, 0.007374, 0.4492, 4.193e-05, 0.2495, 0.02815}},
    {"tiny_direct_4", {0.953, 0.004571, 0.2992, 0.003089, 0.251, 0.2946}},
    {"tiny_direct_f64", {1.513, 0.005809, 0.4288, 0.001399, 0.1689, 0.4452}},
    {"tiny_direct_c64", {0.9753, 0.007103, 0.483, 0.001367, 0.2422, 0.05}},
    {"tiny_direct_c128", {0.9753, 0.01421, 0.483, 0.001367, 0.2422, 0.05}},
}};
// clang-format on

static_assert(kSlabCosts.follows_the_table(), "list each configuration's costs, in order");
static_assert(kDirectCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::tiny
