#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiny {

struct Costs {
  double slab_dram = 1.45;         ///< The slab kernel's DRAM time, as a multiple of the common one
  double direct_dram = 1.888;      ///< The same for the direct kernel
  double scattered_load = 0.3268;  ///< Each further cache line of a load, relative to the first
  double slice_join = 0.04682;     ///< For each halving of the threads that split K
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
    {"tiny_f32", {4.365, 0.01269, 0.04129, 0.01171, 0.3}},
    {"tiny_f64", {1.619, 0.0321, 0.03008, 0.2351, 0.3}},
    {"tiny_c64", {1.619, 0.0321, 0.03008, 0.2351, 0.3}},
    {"tiny_c128", {1.619, 0.0642, 0.06016, 0.4702, 0.6}},
}};

constexpr PerConfig<DirectCosts, reads_directly> kDirectCosts{{
    {"tiny_direct_1", {0.6928, 0.005973, 0.483, 4.195e-05, 0.2075, 0.07559}},
    {"tiny_direct_4", {0.8947, 0.005319, 0.2963, 0.01071, 0.2604, 0.6261}},
    {"tiny_direct_f64", {0.9753, 0.007103, 0.2784, 0.001367, 0.2422, 0.05}},
    {"tiny_direct_c64", {0.9753, 0.007103, 0.483, 0.001367, 0.2422, 0.05}},
    {"tiny_direct_c128", {0.9753, 0.01421, 0.483, 0.001367, 0.2422, 0.05}},
}};
// clang-format on

static_assert(kSlabCosts.follows_the_table(), "list each configuration's costs, in order");
static_assert(kDirectCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::tiny
