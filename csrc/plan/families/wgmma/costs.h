#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wgmma {

/// An "extra" is a fraction of the time or the bytes that it adds to.
struct Costs {
  double pair_start_up = 0.2582;    ///< Added to a launch with multicast between two blocks
  double four_start_up = 0.0146;  ///< The same with a cluster of four
  double blocked_start_up = 1.478;   ///< A blocked raster waits for the previous kernel to end

  double load_latency = 0.9616;        ///< From a stage's release until it is full again
  double multicast_latency = 0.4429;  ///< Added to that with multicast
  double tma_read = 2.106;            ///< For each megabyte that a block loads by TMA
  double thread_read = 12.46;          ///< For each megabyte that it loads by cp.async
  double major_box = 1.285;           ///< Overhead of an M- or N-major box, in kilobytes of loads
  double short_line = 0.0001077;          ///< For each 16-byte line that many blocks load at once
  double off_grid = 0.1125;  ///< Extra bytes when boxes start off a multiple of their width
  double odd_pitch_by_threads = 0.5694;  ///< Extra bytes when cp.async lines straddle cache lines
  double realign = 1.158;                ///< Extra SM time of a step whose lines must be shifted
  double realign_latency = 1.839;        ///< Extra latency of such a step
  double swapped_overhead = 5.244;  ///< In rows: the part of a swapped tile's time that is fixed
  double transposed_box = 0.1148;   ///< An SM's time to transpose a box of TF32
  double transposing = 0.1278;      ///< The latency of a step that transposes any
  double transposed_box_alone = 0.1349;  ///< Added to that for each box

  // How far out of step the blocks of a GPC run. At 0, all their reads of a line would be merged.
  double drift_blocked = 0.05455;    ///< A blocked raster whose 4x4 groups of tiles are all full
  double drift_ragged = 0.1405;     ///< A blocked raster with some partial groups
  double drift_step = 0.0001104;        ///< Added to either of those for each step
  double drift_one_wave = 0.6118;   ///< Any other raster, in a single wave
  double drift_waves = 1.471;       ///< Over several waves
  double drift_split = 1.11;       ///< With K split in a cluster
  double drift_straddling = 5.72;  ///< Added when lines straddle cache lines

  double full_rows = 0.1522;         ///< Extra time of a register epilogue if all rows are stored
  double unaligned_store = 0.5594;  ///< Extra time of one that cannot use TMA
  double float_store = 10.96;       ///< Added for each megabyte of a float32 tile
  double tile_input = 5.024;  ///< Added for each half megabyte of a matrix that the epilogue adds
  double ping_pong_store = 0.9954;  ///< The share that counts of an epilogue's unhidden time

  double cluster_start_up = 0.2832;  ///< To add up the splits of K in a cluster
  double cluster_rank = 0.1324;       ///< For each block of that cluster
  double cluster_tile = 1.542;       ///< For each 128 x 128 accumulators that a block sends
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
    {"wgmma_64x32", {1.07, 0.04381, 0.09609, 0.01301, 0.4939, 0.8653}},
    {"wgmma_64x64", {1.088, 8.546e-05, 0.09774, 0.01232, 0.5966, 1.275}},
    {"wgmma_64x96", {1.235, 0.1414, 0.03256, 0.03237, 0.6803, 1.605}},
    {"wgmma_64x128", {1.222, 0.1728, 0.0358, 0.03689, 0.6974, 2.27}},
    {"wgmma_64x192", {1.552, 0.1182, 0.2515, 0.05254, 0.6602, 2.903}},
    {"wgmma_128x64", {1.569, 0.07023, 0.1551, 0.03937, 0.5203, 1.368}},
    {"wgmma_128x128", {1.568, 0.2944, 0.3262, 0.06861, 0.7569, 2.466}},
    {"wgmma_128x160", {1.916, 0.3704, 0.3797, 0.09133, 1.009, 3.056}},
    {"wgmma_128x192", {2.189, 0.4082, 0.4946, 0.01692, 0.841, 3.415}},
    {"wgmma_128x256", {2.655, 0.6662, 0.4555, 0.0004439, 1.101, 4.687}},
    {"wgmma_192x64", {1.252, 0.2746, 0.07142, 0.02113, 0.7274, 1.676}},
    {"wgmma_192x96", {1.332, 0.3965, 0.1079, 0.1137, 1.049, 2.465}},
    {"wgmma_192x128", {1.482, 0.5059, 0.4327, 0.007625, 0.9239, 2.597}},
    {"wgmma_turns_128x128", {1.448, 0.3336, 0.1222, 0.05505, 1.206, 4.37}},
    {"wgmma_turns_128x192", {1.901, 0.2472, 0.4899, 0.0001326, 1.587, 27.44}},
    {"wgmma_adding_128x128", {1.385, 0.328, 0.1856, 0.05935, 1.133, 4.508}},
    {"wgmma_swapped_256x128", {1.844, 0.4048, 0.6367, 0.03055, 1.851, 0}},
    {"wgmma_gated_128x256", {2.932, 0.3478, 0.5638, 0.05332, 0.924, 0}},
    {"wgmma_unaligned_64x64", {2.488, 0.1671, 0.1457, 0.3218, 0.6019, 1.482}},
    {"wgmma_unaligned_128x64", {2.873, 0.2363, 0.2724, 0.2664, 0.517, 1.681}},
    {"wgmma_unaligned_128x128", {3.301, 0.4525, 0.0295, 0.1879, 0.9291, 2.807}},
    {"wgmma_tf32_64x32", {0.8941, 0.01111, 0.1129, 0.01963, 0.4549, 0.7833}},
    {"wgmma_tf32_64x64", {1.19, 0.07163, 0.09529, 0.04168, 0.5944, 1.367}},
    {"wgmma_tf32_128x64", {1.586, 0.1719, 0.1049, 0.05963, 0.362, 1.378}},
    {"wgmma_tf32_128x128", {2.143, 0.2971, 0.3275, 0.08815, 0.2145, 1.81}},
    {"wgmma_tf32_128x256", {2.32, 0.4622, 0.6795, 0.01027, 0.6409, 2.923}},
    {"wgmma_tf32_192x128", {1.963, 0.4824, 0.5152, 0.008932, 0.4814, 1.792}},
    {"wgmma_tf32_turns", {0.3999, 0.2446, 0.507, 0.01257, 0.9438, 26.89}},
    {"wgmma_tf32_swapped", {1.959, 0.583, 0.6277, 0.1359, 0.5324, 0}},
    {"wgmma_scaled_turns", {0.4555, 0.2448, 0.5168, 0.009445, 2.985, 28.96}},
    {"wgmma_bf16x6", {4.546, 1.655, 0.5071, 0.6846, 0, 11.92}},
    {"wgmma_fp16x3", {7.919, 0.8728, 0.3811, 0.2874, 0, 7.181}},
    {"wgmma_i32_64x64", {2.004, 0.07763, 0.008648, 0.06748, 0, 0.05654}},
    {"wgmma_i32_128x256", {2.208, 0.2851, 0.6296, 0.2068, 0, 2.673}},
    {"wgmma_i64", {0.01176, 0.1204, 0.3109, 0.4111, 0, 5.597}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wgmma
