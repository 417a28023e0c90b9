#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wgmma {

/// An "extra" is a fraction of the time or the bytes that it adds to.
struct Costs {
  double pair_start_up = 0.3442;    ///< Added to a launch with multicast between two blocks
  double four_start_up = 0.1711;    ///< The same with a cluster of four
  double blocked_start_up = 1.577;  ///< A blocked raster waits for the previous kernel to end
  double blocked_risk = 0.04;  ///< Extra time of one, since it now and then falls far out of step

  double load_latency = 1.028;        ///< From a stage's release until it is full again
  double multicast_latency = 0.2731;  ///< Added to that with multicast
  double tma_read = 2.109;            ///< For each megabyte that a block loads by TMA
  double thread_read = 10.28;         ///< For each megabyte that it loads by cp.async
  double major_box = 1.443;           ///< Overhead of an M- or N-major box, in kilobytes of loads
  double short_line = 0.0001516;      ///< For each 16-byte line that many blocks load at once
  double hot_line = 0.0038;           ///< For each block that loads one tile of whole cache lines
  double hot_sectors = 0.02659;       ///< The same if its pitch is a multiple of only 32 bytes
  double hot_chunks = 0.03347;        ///< The same for only 16
  double off_grid = 0.05762;  ///< Extra bytes when boxes start off a multiple of their width
  double odd_pitch_by_threads = 0.5794;  ///< Extra bytes when cp.async lines straddle cache lines
  double realign = 0.8457;               ///< Extra SM time of a step whose lines must be shifted
  double realign_latency = 1.27;         ///< Extra latency of such a step
  double swapped_overhead = 4.728;  ///< In rows: the part of a swapped tile's time that is fixed
  double transposed_box = 0.1115;   ///< An SM's time to transpose a box of TF32
  double transposing = 0.1292;      ///< The latency of a step that transposes any
  double transposed_box_alone = 0.136;  ///< Added to that for each box
  double block_scales = 0.0419;         ///< Extra time of an 8-bit step with a scale for each block
  double line_scales = 0.3564;          ///< The same with a scale for each column
  double cast_spans = 0.06784;          ///< The same with the spans of precision="fp8"
  double scale_step = 0.1429;           ///< The time to load a step's scales
  double scale_row = 0.006341;          ///< Added to that for each 128 of them

  // How far out of step the blocks of a GPC run. At 0, all their reads of a line would be merged.
  double drift_blocked = 0.03839;   ///< A blocked raster whose 4x4 groups of tiles are all full
  double drift_ragged = 0.09396;    ///< A blocked raster with some partial groups
  double drift_step = 4.958e-05;    ///< Added to either of those for each step
  double drift_one_wave = 0.7274;   ///< Any other raster, in a single wave
  double drift_waves = 1.521;       ///< Over several waves
  double drift_split = 1.713;       ///< With K split in a cluster
  double drift_straddling = 3.218;  ///< Added when lines straddle cache lines

  double full_rows = 0.0931;        ///< Extra time of a register epilogue if all rows are stored
  double unaligned_store = 0.8882;  ///< Extra time of one that cannot use TMA
  double float_store = 11.3;        ///< Added for each megabyte of a float32 tile
  double tile_input = 4.128;  ///< Added for each half megabyte of a matrix that the epilogue adds
  double swapped_input = 24.07;    ///< The same for a swapped tile
  double deferred_store = 0.4865;  ///< The share that counts of one that runs during the next tile
  double ping_pong_store = 1.041;  ///< The share that counts of an epilogue's unhidden time

  double cluster_start_up = 0.2694;  ///< To add up the splits of K in a cluster
  double cluster_rank = 0.1564;      ///< For each block of that cluster
  double cluster_tile = 1.709;       ///< For each 128 x 128 accumulators that a block sends

  // For a packed weight.
  double packed_read = 0.3147;       ///< For each megabyte of its codes
  double packed_imbalance = 0.2424;  ///< Extra time of that, times the busiest SM's excess of tiles
  double packed_bytes = 0.09533;     ///< Added for each 128 k if they have 8 bits
  double packed_late_start = 0.4624;     ///< Added when the next kernel has no room to set up early
  double packed_crowding = 0.1475;       ///< Extra blocks on the busiest SM, with room to spare
  double packed_cluster = 0.03333;       ///< To add up the splits of K in a cluster
  double packed_cluster_rank = 0.08403;  ///< For each block of that cluster
  double packed_cluster_tile = 1.937;    ///< For each 128 x 128 accumulators of a tile
  double packed_stream = 2.266;          ///< To join the parts of a tile that stream-K has cut
  double packed_stream_part = 0.7988;    ///< For each 128 x 128 accumulators of each of those parts
  double packed_fillers = 0.2574;        ///< Extra time of that if some blocks take several parts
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
    {"wgmma_64x32", {0.9409, 0.04693, 0.09845, 0.01233, 0.4502, 0.8868}},
    {"wgmma_64x64", {0.9404, 8.539e-05, 0.09873, 0.01292, 0.5418, 1.435}},
    {"wgmma_64x96", {1.088, 0.1392, 0.03256, 0.03813, 0.6211, 1.738}},
    {"wgmma_64x128", {1.086, 0.1647, 0.0358, 0.03642, 0.6756, 2.387}},
    {"wgmma_64x192", {1.514, 0.1193, 0.2523, 0.04512, 0.5767, 3.086}},
    {"wgmma_128x64", {1.313, 0.07021, 0.1731, 0.01695, 0.438, 1.483}},
    {"wgmma_128x128", {1.451, 0.2958, 0.3303, 0.05319, 0.6499, 2.501}},
    {"wgmma_128x160", {1.556, 0.411, 0.3537, 0.06893, 0.9027, 3.276}},
    {"wgmma_128x256", {2.777, 0.6487, 0.5243, 0.0004436, 0.9018, 4.572}},
    {"wgmma_192x64", {1.081, 0.278, 0.06555, 0.02023, 0.6496, 1.694}},
    {"wgmma_192x96", {1.157, 0.4005, 0.09995, 0.1373, 0.9843, 2.511}},
    {"wgmma_192x128", {1.37, 0.5194, 0.4109, 0.007076, 0.8369, 2.592}},
    {"wgmma_turns_128x128", {1.257, 0.3412, 0.1101, 0.05592, 1.088, 4.405}},
    {"wgmma_turns_128x192", {2.049, 0.2486, 0.4975, 0.0001322, 1.331, 28.05}},
    {"wgmma_adding_128x128", {1.211, 0.3409, 0.1446, 0.04204, 0.9361, 4.516}},
    {"wgmma_swapped_256x128", {1.638, 0.3837, 0.6475, 0.0251, 1.92, 0}},
    {"wgmma_gated_128x256", {5.153, 0.3452, 0.6582, 0.02191, 0.7055, 0}},
    {"wgmma_gated_64x64", {1.381, 0.03973, 0.1251, 0.03775, 0.3264, 0}},
    {"wgmma_gated_64x128", {1.179, 0.129, 0.0358, 0.05978, 0.6892, 0}},
    {"wgmma_gated_turns", {1.634, 0.3443, 0.1055, 0.005946, 1.173, 0}},
    {"wgmma_unaligned_64x64", {2.612, 0.1836, 0.1651, 0.3224, 0.5741, 1.453}},
    {"wgmma_unaligned_128x64", {2.868, 0.2295, 0.3449, 0.2421, 0.4506, 1.821}},
    {"wgmma_unaligned_128x128", {3.239, 0.516, 0.0295, 0.1442, 0.8822, 3.168}},
    {"wgmma_tf32_64x32", {0.7382, 0.008999, 0.1144, 0.03085, 0.4401, 0.8629}},
    {"wgmma_tf32_64x64", {1.137, 0.06683, 0.09219, 0.0537, 0.6184, 1.404}},
    {"wgmma_tf32_128x64", {1.466, 0.1864, 0.1002, 0.05512, 0.3486, 1.57}},
    {"wgmma_tf32_128x128", {2.109, 0.3345, 0.3083, 0.09743, 0.2134, 1.98}},
    {"wgmma_tf32_128x256", {2.416, 0.4627, 0.698, 0.0104, 0.5377, 2.878}},
    {"wgmma_tf32_192x128", {1.72, 0.4967, 0.5112, 0.009007, 0.4374, 2.056}},
    {"wgmma_tf32_turns", {0.433, 0.2446, 0.512, 0.01467, 0.9841, 26.23}},
    {"wgmma_tf32_swapped", {1.806, 0.6054, 0.6308, 0.1293, 0.7627, 0}},
    {"wgmma_scaled_turns", {0.4559, 0.2451, 0.5207, 0.009066, 3.008, 28.96}},
    {"wgmma_bf16x6", {4.198, 1.585, 0.5099, 0.5514, 0, 12.94}},
    {"wgmma_fp16x3", {7.227, 0.832, 0.3761, 0.228, 0, 6.557}},
    {"wgmma_i32_64x64", {1.77, 0.07264, 0.008648, 0.07235, 0, 0.03072}},
    {"wgmma_i32_128x256", {1.98, 0.2851, 0.6437, 0.153, 0, 2.6}},
    {"wgmma_i64", {0.01176, 0.1204, 0.3266, 0.4438, 0, 4.808}},
    {"wgmma_sloping_128x128", {1.51, 0.3361, 0.1107, 0.06006, 2.5, 0}},
    {"wgmma_sloping_128x192", {2.083, 0.2485, 0.4892, 0.0001322, 3.5, 0}},
    {"wgmma_exponential", {2.083, 0.2485, 0.4892, 0.0001322, 1.517, 0}},
    {"wgmma_fp8_64x32", {1.165, 0.01663, 0.1105, 0.006426, 0.6253, 1.027}},
    {"wgmma_fp8_64x64", {1.227, 8.523e-05, 0.1207, 0.003896, 0.8903, 2.083}},
    {"wgmma_fp8_128x64", {1.283, 0.07023, 0.2015, 0.006036, 0.8592, 1.481}},
    {"wgmma_fp8_128x128", {2.52, 0.1839, 0.3223, 0.01226, 1.11, 2.856}},
    {"wgmma_fp8_128x160", {2.479, 0.2775, 0.4222, 0.01012, 0.7169, 3.187}},
    {"wgmma_fp8_activating", {2.982, 0.1936, 0.3418, 0.02098, 1.263, 2.668}},
    {"wgmma_fp8_gated", {3.009, 0.1954, 0.3058, 0.01705, 1.123, 0}},
    {"wgmma_fp8_fast", {2.855, 0.4822, 0.6003, 0.0004441, 1.262, 4.737}},
    {"wgmma_packed_16", {1.071, 0.3071, 0.3136, 0.1082, 0.5363, 0}},
    {"wgmma_packed_32", {1.412, 0.3467, 0.3335, 0.3102, 0.666, 0}},
    {"wgmma_packed_64", {1.579, 0, 0.3925, 0.4244, 1.026, 0}},
    {"wgmma_packed_96", {1.839, 0, 0.5022, 0.3203, 1.497, 0}},
    {"wgmma_packed_128", {2.016, 0, 0.2775, 0.3416, 2.069, 0}},
    {"wgmma_packed_192", {2.318, 0, 0.3868, 0.459, 2.334, 0}},
    {"wgmma_packed_256", {2.733, 0, 0.5581, 0.5829, 2.48, 0}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wgmma
