#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wgmma {

/// An "extra" is a fraction of the time or the bytes that it adds to.
struct Costs {
  double pair_start_up = 0.3986;    ///< Added to a launch with multicast between two blocks
  double four_start_up = 0.2132;    ///< The same with a cluster of four
  double blocked_start_up = 1.591;  ///< A blocked raster waits for the previous kernel to end

  double load_latency = 1.04;         ///< From a stage's release until it is full again
  double multicast_latency = 0.3454;  ///< Added to that with multicast
  double tma_read = 2.111;            ///< For each megabyte that a block loads by TMA
  double thread_read = 9.637;         ///< For each megabyte that it loads by cp.async
  double major_box = 1.3;             ///< Overhead of an M- or N-major box, in kilobytes of loads
  double short_line = 0.0001117;      ///< For each 16-byte line that many blocks load at once
  double off_grid = 0.06649;  ///< Extra bytes when boxes start off a multiple of their width
  double odd_pitch_by_threads = 0.6226;  ///< Extra bytes when cp.async lines straddle cache lines
  double realign = 0.8505;               ///< Extra SM time of a step whose lines must be shifted
  double realign_latency = 1.422;        ///< Extra latency of such a step
  double swapped_overhead = 4.881;  ///< In rows: the part of a swapped tile's time that is fixed
  double transposed_box = 0.1113;   ///< An SM's time to transpose a box of TF32
  double transposing = 0.1426;      ///< The latency of a step that transposes any
  double transposed_box_alone = 0.1211;  ///< Added to that for each box
  double block_scales = 0.04642;  ///< Extra time of an 8-bit step with a scale for each block
  double line_scales = 0.3029;    ///< The same with a scale for each column
  double cast_spans = 0.0699;     ///< The same with the spans of precision="fp8"
  double scale_step = 0.1426;     ///< The time to load a step's scales
  double scale_row = 0.006473;    ///< Added to that for each 128 of them

  // How far out of step the blocks of a GPC run. At 0, all their reads of a line would be merged.
  double drift_blocked = 0.03824;   ///< A blocked raster whose 4x4 groups of tiles are all full
  double drift_ragged = 0.1205;     ///< A blocked raster with some partial groups
  double drift_step = 5.003e-05;    ///< Added to either of those for each step
  double drift_one_wave = 0.6061;   ///< Any other raster, in a single wave
  double drift_waves = 1.377;       ///< Over several waves
  double drift_split = 1.277;       ///< With K split in a cluster
  double drift_straddling = 3.001;  ///< Added when lines straddle cache lines

  double full_rows = 0.1859;        ///< Extra time of a register epilogue if all rows are stored
  double unaligned_store = 0.5626;  ///< Extra time of one that cannot use TMA
  double float_store = 10.57;       ///< Added for each megabyte of a float32 tile
  double tile_input = 4.623;  ///< Added for each half megabyte of a matrix that the epilogue adds
  double deferred_store = 0.4649;  ///< The share that counts of one that runs during the next tile
  double ping_pong_store = 1.123;  ///< The share that counts of an epilogue's unhidden time

  double cluster_start_up = 0.3332;  ///< To add up the splits of K in a cluster
  double cluster_rank = 0.1343;      ///< For each block of that cluster
  double cluster_tile = 1.376;       ///< For each 128 x 128 accumulators that a block sends

  // For a packed weight.
  double packed_read = 0.4293;           ///< For each megabyte of its codes
  double packed_bytes = 0.03129;         ///< Added for each 128 k if they have 8 bits
  double packed_late_start = 0.6747;     ///< Added when the next kernel has no room to set up early
  double packed_crowding = 0.4893;       ///< Extra blocks on the busiest SM, with room to spare
  double packed_cluster = 0.01217;       ///< To add up the splits of K in a cluster
  double packed_cluster_rank = 0.07923;  ///< For each block of that cluster
  double packed_cluster_tile = 0.7828;   ///< For each 128 x 128 accumulators of a tile
  double packed_stream = 1.65;           ///< To join the parts of a tile that stream-K has cut
  double packed_stream_part = 0.7979;    ///< For each 128 x 128 accumulators of each of those parts
  double packed_fillers = 0.1669;        ///< Extra time of that if some blocks take several parts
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
    {"wgmma_64x32", {0.9885, 0.04826, 0.0954, 0.011, 0.5025, 0.8726}},
    {"wgmma_64x64", {0.9864, 8.539e-05, 0.09297, 0.01352, 0.6143, 1.417}},
    {"wgmma_64x96", {1.123, 0.1398, 0.03256, 0.03189, 0.6717, 1.607}},
    {"wgmma_64x128", {1.142, 0.1602, 0.0358, 0.03708, 0.7323, 2.462}},
    {"wgmma_64x192", {1.484, 0.1192, 0.2523, 0.06181, 0.6383, 2.989}},
    {"wgmma_128x64", {1.461, 0.07022, 0.1561, 0.03626, 0.523, 1.465}},
    {"wgmma_128x128", {1.458, 0.2638, 0.3349, 0.07279, 0.7704, 2.578}},
    {"wgmma_128x160", {1.897, 0.3745, 0.3723, 0.1008, 1.023, 3.187}},
    {"wgmma_128x192", {2.223, 0.4169, 0.5013, 0.01514, 0.8709, 3.453}},
    {"wgmma_128x256", {2.818, 0.6434, 0.5405, 0.0004436, 1.09, 4.737}},
    {"wgmma_192x64", {1.103, 0.2816, 0.06614, 0.01839, 0.7407, 1.759}},
    {"wgmma_192x96", {1.302, 0.3916, 0.1008, 0.1358, 1.068, 2.497}},
    {"wgmma_192x128", {1.553, 0.4095, 0.4915, 0.007132, 0.9471, 2.48}},
    {"wgmma_turns_128x128", {1.51, 0.3361, 0.1107, 0.06006, 1.115, 4.268}},
    {"wgmma_turns_128x192", {2.083, 0.2485, 0.4892, 0.0001322, 1.517, 28.25}},
    {"wgmma_adding_128x128", {1.282, 0.3343, 0.1464, 0.05411, 1.027, 4.482}},
    {"wgmma_swapped_256x128", {1.738, 0.3853, 0.6326, 0.02358, 1.973, 0}},
    {"wgmma_gated_128x256", {5.855, 0.3451, 0.6448, 0.02269, 0.7408, 0}},
    {"wgmma_gated_64x64", {1.57, 0.03975, 0.1108, 0.03773, 0.1795, 0}},
    {"wgmma_gated_64x128", {1.032, 0.128, 0.0358, 0.04725, 0.7844, 0}},
    {"wgmma_gated_turns", {1.719, 0.3474, 0.1057, 0.006299, 1.256, 0}},
    {"wgmma_unaligned_64x64", {2.653, 0.1805, 0.1624, 0.3128, 0.6154, 1.324}},
    {"wgmma_unaligned_128x64", {2.93, 0.2289, 0.3189, 0.2234, 0.5054, 1.775}},
    {"wgmma_unaligned_128x128", {3.415, 0.5097, 0.0295, 0.1454, 0.9168, 2.969}},
    {"wgmma_tf32_64x32", {0.8919, 0.00913, 0.1078, 0.02201, 0.4301, 0.8103}},
    {"wgmma_tf32_64x64", {1.235, 0.07283, 0.088, 0.04379, 0.5629, 1.722}},
    {"wgmma_tf32_128x64", {1.605, 0.184, 0.1003, 0.05888, 0.3344, 1.483}},
    {"wgmma_tf32_128x128", {2.182, 0.3138, 0.3284, 0.09755, 0.2083, 1.921}},
    {"wgmma_tf32_128x256", {2.564, 0.4824, 0.6905, 0.01039, 0.535, 2.907}},
    {"wgmma_tf32_192x128", {1.964, 0.4966, 0.5227, 0.008995, 0.5169, 1.936}},
    {"wgmma_tf32_turns", {0.4457, 0.2446, 0.5095, 0.01447, 0.9738, 26.38}},
    {"wgmma_tf32_swapped", {1.885, 0.6039, 0.6015, 0.1748, 0.7171, 0}},
    {"wgmma_scaled_turns", {0.456, 0.245, 0.5166, 0.009127, 2.826, 28.96}},
    {"wgmma_bf16x6", {4.2, 1.586, 0.5085, 0.5626, 0, 12.28}},
    {"wgmma_fp16x3", {8.7, 0.8594, 0.3718, 0.2333, 0, 7.068}},
    {"wgmma_i32_64x64", {1.763, 0.06843, 0.008648, 0.06679, 0, 0.03253}},
    {"wgmma_i32_128x256", {2.073, 0.2851, 0.6222, 0.1614, 0, 2.668}},
    {"wgmma_i64", {0.01176, 0.1204, 0.327, 0.4455, 0, 4.876}},
    {"wgmma_sloping_128x128", {1.51, 0.3361, 0.1107, 0.06006, 2.5, 0}},
    {"wgmma_sloping_128x192", {2.083, 0.2485, 0.4892, 0.0001322, 3.5, 0}},
    {"wgmma_exponential", {2.083, 0.2485, 0.4892, 0.0001322, 1.517, 0}},
    {"wgmma_fp8_64x32", {1.491, 0.0166, 0.07681, 0.006218, 0.766, 1.018}},
    {"wgmma_fp8_64x64", {1.101, 8.523e-05, 0.1079, 0.003731, 1.132, 2.053}},
    {"wgmma_fp8_128x64", {1.184, 0.07025, 0.1958, 0.005866, 1.066, 1.45}},
    {"wgmma_fp8_128x128", {2.511, 0.1842, 0.3422, 0.01158, 1.144, 2.938}},
    {"wgmma_fp8_128x160", {2.23, 0.2765, 0.4349, 0.01021, 0.8415, 3.187}},
    {"wgmma_fp8_activating", {3.375, 0.1937, 0.3565, 0.02048, 1.334, 2.668}},
    {"wgmma_fp8_gated", {3.147, 0.1955, 0.3314, 0.017, 1.219, 0}},
    {"wgmma_fp8_fast", {2.584, 0.4745, 0.6111, 0.0004441, 1.315, 4.737}},
    {"wgmma_packed_16", {1.046, 0.336, 0.285, 0.103, 0.7973, 0}},
    {"wgmma_packed_32", {1.601, 0.3523, 0.2965, 0.3132, 0.5194, 0}},
    {"wgmma_packed_64", {1.65, 0, 0.3579, 0.4702, 1.063, 0}},
    {"wgmma_packed_96", {2.269, 0, 0.5356, 0.3706, 0.824, 0}},
    {"wgmma_packed_128", {3.019, 0, 0.2886, 0.3646, 0.7769, 0}},
    {"wgmma_packed_192", {3.556, 0, 0.3889, 0.4866, 1.037, 0}},
    {"wgmma_packed_256", {3.898, 0, 0.5522, 0.6063, 1.48, 0}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wgmma
