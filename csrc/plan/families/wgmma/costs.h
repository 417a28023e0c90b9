#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wgmma {

/// An "extra" is a fraction of the time or the bytes that it adds to.
struct Costs {
  double pair_start_up = 0.1283;    ///< Added to a launch with multicast between two blocks
  double four_start_up = 0.008914;   ///< The same with a cluster of four
  double blocked_start_up = 1.47;  ///< A blocked raster waits for the previous kernel to end

  double load_latency = 1.008;       ///< From a stage's release until it is full again
  double multicast_latency = 0.4639;  ///< Added to that with multicast
  double tma_read = 2.101;            ///< For each megabyte that a block loads by TMA
  double thread_read = 12.1;          ///< For each megabyte that it loads by cp.async
  double major_box = 2.365;           ///< Overhead of an M- or N-major box, in kilobytes of loads
  double off_grid = 0.1553;  ///< Extra bytes when boxes start off a multiple of their width
  double odd_pitch_by_threads = 0.6296;  ///< Extra bytes when cp.async lines straddle cache lines
  double realign = 1.251;               ///< Extra SM time of a step whose lines must be shifted
  double realign_latency = 1.876;        ///< Extra latency of such a step
  double swapped_overhead = 6.261;  ///< In rows: the part of a swapped tile's time that is fixed
  double transposed_box = 0.1092;   ///< An SM's time to transpose a box of TF32
  double transposing = 0.1573;      ///< The latency of a step that transposes any
  double transposed_box_alone = 0.1284;  ///< Added to that for each box

  // How far out of step the blocks of a GPC run. At 0, all their reads of a line would be merged.
  double drift_blocked = 0.1038;    ///< A blocked raster whose 4x4 groups of tiles are all full
  double drift_ragged = 0.1876;     ///< A blocked raster with some partial groups
  double drift_one_wave = 0.7324;   ///< Any other raster, in a single wave
  double drift_waves = 1.712;       ///< Over several waves
  double drift_split = 1.449;       ///< With K split in a cluster
  double drift_straddling = 9.843;  ///< Added when lines straddle cache lines

  double full_rows = 0.155;        ///< Extra time of a register epilogue if all rows are stored
  double unaligned_store = 0.4566;  ///< Extra time of one that cannot use TMA
  double float_store = 10.46;         ///< Added for each megabyte of a float32 tile
  double tile_input = 4.797;  ///< Added for each half megabyte of a matrix that the epilogue adds
  double ping_pong_store = 0.9189;  ///< The share that counts of an epilogue's unhidden time

  double cluster_start_up = 0.3513;  ///< To add up the splits of K in a cluster
  double cluster_rank = 0.114;      ///< For each block of that cluster
  double cluster_tile = 1.619;       ///< For each 128 x 128 accumulators that a block sends
};

/// A step is one K tile. A store path that the configuration does not have costs 0.
struct ConfigCosts {
  double start_up;        ///< A launch that does almost nothing
  double step;            ///< An SM's time for a step, which its blocks must share
  double step_alone;      ///< A block's time for a step, however idle its SM is
  double step_energy;     ///< An SM's time for a step when the whole card is at its power limit
  double register_store;  ///< A tile's epilogue in registers
  double general_store;   ///< Any other epilogue
};

// clang-format off
constexpr PerConfig<ConfigCosts, in_family<Family::Wgmma>> kConfigCosts{{
    {"wgmma_64x32", {1.135, 0.04167, 0.09552, 0.01488, 0.4622, 0.8004}},
    {"wgmma_64x64", {1.097, 8.552e-05, 0.1014, 0.01198, 0.5935, 1.255}},
    {"wgmma_64x96", {1.263, 0.147, 0.03256, 0.04112, 0.6731, 1.52}},
    {"wgmma_64x128", {1.193, 0.1796, 0.03579, 0.0346, 0.7709, 2.244}},
    {"wgmma_64x192", {1.517, 0.1169, 0.2584, 0.05833, 0.7248, 3.013}},
    {"wgmma_128x64", {1.32, 0.07031, 0.169, 0.05392, 0.5916, 1.523}},
    {"wgmma_128x128", {1.353, 0.3549, 0.2987, 0.0619, 0.8774, 2.668}},
    {"wgmma_128x160", {1.816, 0.4154, 0.3734, 0.04733, 1.108, 3.215}},
    {"wgmma_128x192", {2.05, 0.4746, 0.4796, 0.01845, 0.9844, 3.558}},
    {"wgmma_128x256", {2.769, 0.6719, 0.5066, 0.0004442, 1.13, 4.663}},
    {"wgmma_192x64", {1.233, 0.2804, 0.08186, 0.02221, 0.771, 1.701}},
    {"wgmma_192x96", {1.199, 0.3941, 0.1219, 0.1133, 1.157, 2.587}},
    {"wgmma_192x128", {1.459, 0.4924, 0.4894, 0.007863, 0.9324, 2.638}},
    {"wgmma_turns_128x128", {1.311, 0.3462, 0.1594, 0.0408, 1.395, 4.767}},
    {"wgmma_turns_128x192", {1.657, 0.2465, 0.5031, 0.000133, 1.76, 28.19}},
    {"wgmma_adding_128x128", {1.367, 0.3321, 0.2526, 0.05974, 1.301, 4.605}},
    {"wgmma_swapped_256x128", {1.979, 0.4195, 0.6398, 0.07022, 1.964, 0}},
    {"wgmma_swapped_200x192", {2.085, 0.7277, 0.7565, 0.02054, 1.89, 0}},
    {"wgmma_gated_128x256", {2.626, 0.3491, 0.5822, 0.04205, 0.8218, 0}},
    {"wgmma_unaligned_64x64", {2.623, 0.1594, 0.1442, 0.2942, 0.5874, 1.415}},
    {"wgmma_unaligned_128x64", {2.973, 0.2378, 0.2537, 0.2643, 0.5761, 1.684}},
    {"wgmma_unaligned_128x128", {3.327, 0.4162, 0.0295, 0.2382, 0.9616, 2.919}},
    {"wgmma_tf32_64x32", {0.9965, 0.01411, 0.1105, 0.02073, 0.3824, 0.6929}},
    {"wgmma_tf32_64x64", {1.311, 0.07081, 0.09654, 0.04017, 0.4972, 1.442}},
    {"wgmma_tf32_128x64", {1.697, 0.1118, 0.1387, 0.05786, 0.3485, 1.343}},
    {"wgmma_tf32_128x128", {2.183, 0.2923, 0.3345, 0.08397, 0.255, 1.632}},
    {"wgmma_tf32_128x256", {2.303, 0.4614, 0.6628, 0.01016, 0.8162, 2.912}},
    {"wgmma_tf32_192x128", {2.04, 0.4801, 0.5003, 0.00888, 0.5051, 1.688}},
    {"wgmma_tf32_turns", {0.3729, 0.2446, 0.4937, 0.01148, 1.011, 27.46}},
    {"wgmma_tf32_swapped", {2.188, 0.577, 0.6338, 0.04852, 0.3355, 0}},
    {"wgmma_scaled_turns", {0.4548, 0.2447, 0.5091, 0.009723, 3.107, 28.96}},
    {"wgmma_bf16x6", {5.171, 1.641, 0.4965, 0.8229, 0, 10.72}},
    {"wgmma_fp16x3", {7.428, 0.8995, 0.3865, 0.3748, 0, 7.084}},
    {"wgmma_i32_64x64", {1.912, 0.09556, 0.008648, 0.08786, 0, 0.1299}},
    {"wgmma_i32_128x256", {2.224, 0.2851, 0.6808, 0.2909, 0, 2.546}},
    {"wgmma_i64", {0.01175, 0.1204, 0.2929, 0.2881, 0, 6.341}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wgmma
