#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiny {

struct Costs {
  double slab_dram = 1.93;        ///< The slab kernel's DRAM time, as a multiple of the common one
  double direct_dram = 1.821;      ///< The same for the direct kernel
  double scattered_load = 0.3606;  ///< Each further cache line of a load, relative to the first
  double slice_join = 0.04935;     ///< For each halving of the threads that split K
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
    {"tiny_f32", {2.397, 0.01777, 0.09813, 0.004525, 0.3}},
    {"tiny_f64", {3.191, 0.0196, 0.04971, 0.1074, 0.3}},
    {"tiny_c64", {1.619, 0.0321, 0.03008, 0.2351, 0.3}},
    {"tiny_c128", {1.619, 0.0642, 0.06016, 0.4702, 0.6}},
}};

constexpr PerConfig<DirectCosts, reads_directly> kDirectCosts{{
    {"tiny_direct_1", {0.6236, 0.007858, 0.4627, 4.192e-05, 0.2466, 0.02415}},
    {"tiny_direct_4", {0.9746, 0.004372, 0.2989, 0.005437, 0.269, 0.3134}},
    {"tiny_direct_f64", {1.6, 0.005974, 0.3967, 0.00138, 0.1944, 0.2157}},
    {"tiny_direct_c64", {0.9753, 0.007103, 0.483, 0.001367, 0.2422, 0.05}},
    {"tiny_direct_c128", {0.9753, 0.01421, 0.483, 0.001367, 0.2422, 0.05}},
}};
// clang-format on

static_assert(kSlabCosts.follows_the_table(), "list each configuration's costs, in order");
static_assert(kDirectCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::tiny
