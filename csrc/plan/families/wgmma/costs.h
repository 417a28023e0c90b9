#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wgmma {

/// An "extra" is a fraction of the time or the bytes that it adds to.
struct Costs {
  double pair_start_up = 0.265;     ///< Added to a launch with multicast between two blocks
  double four_start_up = 0.09732;   ///< The same with a cluster of four
  double blocked_start_up = 1.034;  ///< A blocked raster waits for the previous kernel to end

  double load_latency = 0.9646;      ///< From a stage's release until it is full again
  double multicast_latency = 0.296;  ///< Added to that with multicast
  double tma_read = 2.106;           ///< For each megabyte that a block loads by TMA
  double thread_read = 17.59;        ///< For each megabyte that it loads by cp.async
  double major_box = 0.9772;         ///< Overhead of an M- or N-major box, in kilobytes of loads
  double off_grid = 0.2648;          ///< Extra bytes when boxes start off a multiple of their width
  double odd_pitch_by_threads = 0.5266;  ///< Extra bytes when cp.async lines straddle cache lines
  double realign = 0.874;                ///< Extra SM time of a step whose lines must be shifted
  double realign_latency = 1.28;         ///< Extra latency of such a step
  double swapped_overhead = 16;        ///< In rows: the part of a swapped tile's time that is fixed
  double transposed_box = 0.03;        ///< An SM's time to transpose a box of TF32
  double transposing = 0.12;           ///< The latency of a step that transposes any
  double transposed_box_alone = 0.07;  ///< Added to that for each box

  // How far out of step the blocks of a GPC run. At 0, all their reads of a line would be merged.
  double drift_blocked = 0.1332;    ///< A blocked raster whose 4x4 groups of tiles are all full
  double drift_ragged = 0.1907;     ///< A blocked raster with some partial groups
  double drift_one_wave = 0.7249;   ///< Any other raster, in a single wave
  double drift_waves = 1.706;       ///< Over several waves
  double drift_split = 3.133;       ///< With K split in a cluster
  double drift_straddling = 7.849;  ///< Added when lines straddle cache lines

  double full_rows = 0.1244;        ///< Extra time of a register epilogue if all rows are stored
  double unaligned_store = 0.6671;  ///< Extra time of one that cannot use TMA
  double float_store = 15;          ///< Added for each megabyte of a float32 tile
  double tile_input = 8;  ///< Added for each half megabyte of a matrix that the epilogue adds
  double ping_pong_store = 0.6013;  ///< The share that counts of an epilogue's unhidden time

  double cluster_start_up = 0.251;  ///< To add up the splits of K in a cluster
  double cluster_rank = 0.0968;     ///< For each block of that cluster
  double cluster_tile = 2.029;      ///< For each 128 x 128 accumulators that a block sends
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
    {"wgmma_64x32", {0.8945, 0.02016, 0.1014, 0.02353, 0.5189, 0.6307}},
    {"wgmma_64x64", {0.9197, 8.557e-05, 0.08873, 0.02318, 0.5943, 1.158}},
    {"wgmma_64x96", {1.019, 0.1359, 0.03252, 0.05257, 0.7095, 1.633}},
    {"wgmma_64x128", {1.048, 0.1757, 0.03579, 0.04267, 0.7455, 1.994}},
    {"wgmma_64x192", {1.493, 0.114, 0.2446, 0.0776, 0.6058, 2.46}},
    {"wgmma_128x64", {1.324, 0.07019, 0.1539, 0.05264, 0.4907, 1.131}},
    {"wgmma_128x128", {1.478, 0.2527, 0.3287, 0.05881, 0.6457, 2.07}},
    {"wgmma_128x160", {1.786, 0.3962, 0.3658, 0.06612, 0.8865, 2.649}},
    {"wgmma_128x192", {2.0, 0.49, 0.37, 0.02, 0.85, 3.3}},
    {"wgmma_128x256", {2.403, 0.6686, 0.3803, 0.0004432, 0.9555, 4.568}},
    {"wgmma_192x64", {1.36, 0.2649, 0.2424, 0.06415, 0.5273, 1.312}},
    {"wgmma_192x96", {1.259, 0.3881, 0.3334, 0.129, 0.8581, 2.093}},
    {"wgmma_192x128", {1.665, 0.4899, 0.4281, 0.008783, 0.8391, 2.286}},
    {"wgmma_turns_128x128", {0.4888, 0.3075, 0.2994, 0.042, 1.912, 5.121}},
    {"wgmma_turns_128x192", {0.4504, 0.2446, 0.4909, 0.0001336, 2.355, 28.96}},
    {"wgmma_adding_128x128", {0.4888, 0.3075, 0.2994, 0.042, 1.912, 5.121}},
    {"wgmma_swapped_256x128", {1.5, 0.63, 0.56, 0.02, 0.9, 0}},
    {"wgmma_swapped_200x192", {1.5, 0.76, 0.66, 0.02, 1.0, 0}},
    {"wgmma_gated_128x256", {2.281, 0.3497, 0.6057, 0.03744, 0.6883, 0}},
    {"wgmma_unaligned_64x64", {2.233, 0.2347, 0.1548, 0.2851, 0.4616, 1.211}},
    {"wgmma_unaligned_128x64", {2.31, 0.3322, 0.2684, 0.2604, 0.4944, 1.366}},
    {"wgmma_unaligned_128x128", {2.338, 0.4464, 0.0295, 0.493, 0.7567, 3.037}},
    {"wgmma_tf32_64x32", {0.8945, 0.02016, 0.1014, 0.02353, 0.5189, 0.6307}},
    {"wgmma_tf32_64x64", {0.9197, 0.02, 0.08873, 0.02318, 0.5943, 1.158}},
    {"wgmma_tf32_128x64", {1.324, 0.07019, 0.1539, 0.05264, 0.4907, 1.131}},
    {"wgmma_tf32_128x128", {1.478, 0.2527, 0.3287, 0.05881, 0.6457, 2.07}},
    {"wgmma_tf32_128x256", {2.403, 0.6686, 0.3803, 0.01, 0.9555, 4.568}},
    {"wgmma_tf32_192x128", {1.665, 0.4899, 0.4281, 0.008783, 0.8391, 2.286}},
    {"wgmma_tf32_turns", {0.4504, 0.2446, 0.4909, 0.01, 2.355, 28.96}},
    {"wgmma_tf32_swapped", {1.5, 0.63, 0.56, 0.02, 0.9, 0}},
    {"wgmma_scaled_turns", {0.4504, 0.2446, 0.4909, 0.01, 2.6, 28.96}},
    {"wgmma_bf16x6", {3.644, 2.207, 0.482, 2.104, 0, 3.6}},
    {"wgmma_fp16x3", {5.374, 1.088, 0.3742, 0.7458, 0, 4.091}},
    {"wgmma_i32_64x64", {1.058, 0.09601, 0.008648, 0.123, 0, 0.9328}},
    {"wgmma_i32_128x256", {2.105, 0.285, 0.5685, 1.184, 0, 2.072}},
    {"wgmma_i64", {0.01174, 0.1205, 0.2669, 0.1463, 0, 6.958}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wgmma
