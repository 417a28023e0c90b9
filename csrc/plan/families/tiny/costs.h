#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::tiny {

struct Costs {
  double slab_dram = 1.631;        ///< The slab kernel's DRAM time, as a multiple of the common one
  double slab_starved = 0.19;      ///< Added to that for each 256 bytes of slab that a thread has
  double direct_dram = 1.681;      ///< The multiple for the direct kernel
  double scattered_load = 0.3881;  ///< Each further cache line of a load, relative to the first
  double slice_join = 0.05099;     ///< For each halving of the threads that split K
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
    {"tiny_f32", {2.398, 0.01723, 0.09959, 0.003092, 0.3}},
    {"tiny_f64", {2.791, 0.01787, 0.08086, 0.09576, 0.3}},
    {"tiny_c64", {1.619, 0.0321, 0.03008, 0.2351, 0.3}},
    {"tiny_c128", {1.619, 0.0642, 0.06016, 0.4702, 0.6}},
}};

constexpr PerConfig<DirectCosts, reads_directly> kDirectCosts{{
    {"tiny_direct_1", {0.6007, 0.007815, 0.4545, 4.191e-05, 0.234, 0.02888}},
    {"tiny_direct_4", {0.975, 0.004825, 0.2859, 0.002146, 0.2303, 0.2935}},
    {"tiny_direct_f64", {1.35, 0.005352, 0.4506, 0.00142, 0.1663, 0.8016}},
    {"tiny_direct_c64", {0.9753, 0.007103, 0.483, 0.001367, 0.2422, 0.05}},
    {"tiny_direct_c128", {0.9753, 0.01421, 0.483, 0.001367, 0.2422, 0.05}},
}};
// clang-format on

static_assert(kSlabCosts.follows_the_table(), "list each configuration's costs, in order");
static_assert(kDirectCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::tiny
