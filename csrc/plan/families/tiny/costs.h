#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiny {

struct Costs {
  double slab_dram = 2.064;       ///< The slab kernel's DRAM time, as a multiple of the common one
  double slab_starved = 0.1777;   ///< Added to that for each 256 bytes of slab that a thread has
  double direct_dram = 2.032;     ///< The multiple for the direct kernel
  double scattered_load = 0.409;  ///< Each further cache line of a load, relative to the first
  double slice_join = 0.05534;    ///< For each halving of the threads that split K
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
    {"tiny_f32", {2.192, 0.01911, 0.1053, 0.002796, 0.3}},
    {"tiny_f64", {2.729, 0.01778, 0.07762, 0.09576, 0.3}},
    {"tiny_c64", {1.619, 0.0321, 0.03008, 0.2351, 0.3}},
    {"tiny_c128", {1.619, 0.0642, 0.06016, 0.4702, 0.6}},
}};

constexpr PerConfig<DirectCosts, reads_directly> kDirectCosts{{
    {"tiny_direct_1", {0.5138, 0.007488, 0.4942, 4.191e-05, 0.2586, 0.02823}},
    {"tiny_direct_4", {0.9324, 0.003928, 0.316, 0.00192, 0.2599, 0.3042}},
    {"tiny_direct_f64", {1.233, 0.002958, 0.5294, 0.001419, 0.1567, 0.8093}},
    {"tiny_direct_c64", {0.9753, 0.007103, 0.483, 0.001367, 0.2422, 0.05}},
    {"tiny_direct_c128", {0.9753, 0.01421, 0.483, 0.001367, 0.2422, 0.05}},
}};
// clang-format on

static_assert(kSlabCosts.follows_the_table(), "list each configuration's costs, in order");
static_assert(kDirectCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::tiny
