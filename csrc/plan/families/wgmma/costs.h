#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wgmma {

/// An "extra" is a fraction of the time or the bytes that it adds to.
struct Costs {
  double pair_start_up = 0.2653;    ///< Added to a launch with multicast between two blocks
  double four_start_up = 0.02864;   ///< The same with a cluster of four
  double blocked_start_up = 1.462;  ///< A blocked raster waits for the previous kernel to end

  double load_latency = 0.9674;       ///< From a stage's release until it is full again
  double multicast_latency = 0.4349;  ///< Added to that with multicast
  double tma_read = 2.11;             ///< For each megabyte that a block loads by TMA
  double thread_read = 10.63;         ///< For each megabyte that it loads by cp.async
  double major_box = 1.298;           ///< Overhead of an M- or N-major box, in kilobytes of loads
  double short_line = 0.0001085;      ///< For each 16-byte line that many blocks load at once
  double off_grid = 0.09384;  ///< Extra bytes when boxes start off a multiple of their width
  double odd_pitch_by_threads = 0.6063;  ///< Extra bytes when cp.async lines straddle cache lines
  double realign = 0.8906;               ///< Extra SM time of a step whose lines must be shifted
  double realign_latency = 1.428;        ///< Extra latency of such a step
  double swapped_overhead = 4.954;  ///< In rows: the part of a swapped tile's time that is fixed
  double transposed_box = 0.1139;   ///< An SM's time to transpose a box of TF32
  double transposing = 0.1352;      ///< The latency of a step that transposes any
  double transposed_box_alone = 0.1345;  ///< Added to that for each box

  // How far out of step the blocks of a GPC run. At 0, all their reads of a line would be merged.
  double drift_blocked = 0.05829;   ///< A blocked raster whose 4x4 groups of tiles are all full
  double drift_ragged = 0.1459;     ///< A blocked raster with some partial groups
  double drift_step = 6.263e-05;    ///< Added to either of those for each step
  double drift_one_wave = 0.5926;   ///< Any other raster, in a single wave
  double drift_waves = 1.377;       ///< Over several waves
  double drift_split = 1.068;       ///< With K split in a cluster
  double drift_straddling = 4.132;  ///< Added when lines straddle cache lines

  double full_rows = 0.1655;        ///< Extra time of a register epilogue if all rows are stored
  double unaligned_store = 0.6135;  ///< Extra time of one that cannot use TMA
  double float_store = 10.62;       ///< Added for each megabyte of a float32 tile
  double tile_input = 4.918;  ///< Added for each half megabyte of a matrix that the epilogue adds
  double ping_pong_store = 1.016;  ///< The share that counts of an epilogue's unhidden time

  double cluster_start_up = 0.3044;  ///< To add up the splits of K in a cluster
  double cluster_rank = 0.1279;      ///< For each block of that cluster
  double cluster_tile = 1.54;        ///< For each 128 x 128 accumulators that a block sends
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
    {"wgmma_64x32", {1.069, 0.04896, 0.0969, 0.01223, 0.4865, 0.8678}},
    {"wgmma_64x64", {1.093, 8.543e-05, 0.09817, 0.01281, 0.5843, 1.289}},
    {"wgmma_64x96", {1.235, 0.1416, 0.03256, 0.03428, 0.6704, 1.614}},
    {"wgmma_64x128", {1.22, 0.1735, 0.0358, 0.03996, 0.6857, 2.281}},
    {"wgmma_64x192", {1.555, 0.119, 0.2519, 0.05199, 0.652, 2.915}},
    {"wgmma_128x64", {1.572, 0.07021, 0.1559, 0.03785, 0.5078, 1.374}},
    {"wgmma_128x128", {1.563, 0.289, 0.3303, 0.06692, 0.7363, 2.484}},
    {"wgmma_128x160", {1.941, 0.3664, 0.382, 0.09554, 0.9829, 3.062}},
    {"wgmma_128x192", {2.212, 0.389, 0.4993, 0.01595, 0.8159, 3.409}},
    {"wgmma_128x256", {2.672, 0.6678, 0.4486, 0.0004436, 1.069, 4.72}},
    {"wgmma_192x64", {1.259, 0.2752, 0.06655, 0.02091, 0.7145, 1.68}},
    {"wgmma_192x96", {1.363, 0.3978, 0.1016, 0.116, 1.017, 2.462}},
    {"wgmma_192x128", {1.484, 0.5085, 0.4273, 0.007452, 0.908, 2.613}},
    {"wgmma_turns_128x128", {1.5, 0.3336, 0.1125, 0.05693, 1.147, 4.313}},
    {"wgmma_turns_128x192", {1.953, 0.2482, 0.4908, 0.0001323, 1.51, 27.43}},
    {"wgmma_adding_128x128", {1.42, 0.3291, 0.1611, 0.05931, 1.076, 4.454}},
    {"wgmma_swapped_256x128", {1.856, 0.3927, 0.6392, 0.02399, 1.815, 0}},
    {"wgmma_gated_128x256", {3.016, 0.3467, 0.5628, 0.06723, 0.9229, 0}},
    {"wgmma_unaligned_64x64", {2.559, 0.1919, 0.1756, 0.3162, 0.5774, 1.403}},
    {"wgmma_unaligned_128x64", {2.881, 0.2312, 0.3201, 0.2553, 0.4984, 1.679}},
    {"wgmma_unaligned_128x128", {3.248, 0.518, 0.0295, 0.1645, 0.9201, 2.862}},
    {"wgmma_tf32_64x32", {0.9068, 0.009443, 0.1135, 0.02163, 0.4541, 0.8152}},
    {"wgmma_tf32_64x64", {1.205, 0.08183, 0.09427, 0.0399, 0.5855, 1.626}},
    {"wgmma_tf32_128x64", {1.611, 0.1814, 0.1018, 0.06201, 0.3578, 1.43}},
    {"wgmma_tf32_128x128", {2.182, 0.3066, 0.3266, 0.0968, 0.2072, 1.812}},
    {"wgmma_tf32_128x256", {2.4, 0.4723, 0.6881, 0.01036, 0.6362, 2.891}},
    {"wgmma_tf32_192x128", {2.017, 0.4932, 0.5191, 0.008991, 0.4672, 1.84}},
    {"wgmma_tf32_turns", {0.4339, 0.2446, 0.5137, 0.01382, 0.9292, 26.5}},
    {"wgmma_tf32_swapped", {1.947, 0.5921, 0.6209, 0.1747, 0.6182, 0}},
    {"wgmma_scaled_turns", {0.4559, 0.2449, 0.5212, 0.009236, 2.958, 28.96}},
    {"wgmma_bf16x6", {4.257, 1.607, 0.5075, 0.6045, 0, 11.96}},
    {"wgmma_fp16x3", {7.834, 0.8512, 0.378, 0.2424, 0, 7.103}},
    {"wgmma_i32_64x64", {2.038, 0.07561, 0.008648, 0.06489, 0, 0.03592}},
    {"wgmma_i32_128x256", {2.206, 0.2851, 0.6147, 0.1691, 0, 2.77}},
    {"wgmma_i64", {0.01176, 0.1204, 0.326, 0.4578, 0, 5.085}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wgmma
