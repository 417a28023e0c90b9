#pragma once

#include "plan/cost/per_config.h"

// Times are in microseconds. `python -m bench.calibrate.fit` rewrites the numbers.
namespace tcmm::wgmma {

/// An "extra" is a fraction of the time or the bytes that it adds to.
struct Costs {
  double pair_start_up = 0.2492;    ///< Added to a launch with multicast between two blocks
  double four_start_up = 0.07519;   ///< The same with a cluster of four
  double blocked_start_up = 1.461;  ///< A blocked raster waits for the previous kernel to end

  double load_latency = 0.9779;       ///< From a stage's release until it is full again
  double multicast_latency = 0.4141;  ///< Added to that with multicast
  double tma_read = 2.104;            ///< For each megabyte that a block loads by TMA
  double thread_read = 9.79;          ///< For each megabyte that it loads by cp.async
  double major_box = 1.663;           ///< Overhead of an M- or N-major box, in kilobytes of loads
  double off_grid = 0.253;  ///< Extra bytes when boxes start off a multiple of their width
  double odd_pitch_by_threads = 0.4519;  ///< Extra bytes when cp.async lines straddle cache lines
  double realign = 0.7991;               ///< Extra SM time of a step whose lines must be shifted
  double realign_latency = 1.617;        ///< Extra latency of such a step
  double swapped_overhead = 9.072;  ///< In rows: the part of a swapped tile's time that is fixed
  double transposed_box = 0.1228;   ///< An SM's time to transpose a box of TF32
  double transposing = 0.1759;      ///< The latency of a step that transposes any
  double transposed_box_alone = 0.1137;  ///< Added to that for each box

  // How far out of step the blocks of a GPC run. At 0, all their reads of a line would be merged.
  double drift_blocked = 0.1154;    ///< A blocked raster whose 4x4 groups of tiles are all full
  double drift_ragged = 0.2639;     ///< A blocked raster with some partial groups
  double drift_one_wave = 0.8537;   ///< Any other raster, in a single wave
  double drift_waves = 2.048;       ///< Over several waves
  double drift_split = 1.694;       ///< With K split in a cluster
  double drift_straddling = 8.549;  ///< Added when lines straddle cache lines

  double full_rows = 0.1367;        ///< Extra time of a register epilogue if all rows are stored
  double unaligned_store = 0.4927;  ///< Extra time of one that cannot use TMA
  double float_store = 7.5;         ///< Added for each megabyte of a float32 tile
  double tile_input = 7.785;  ///< Added for each half megabyte of a matrix that the epilogue adds
  double ping_pong_store = 0.5843;  ///< The share that counts of an epilogue's unhidden time

  double cluster_start_up = 0.2544;  ///< To add up the splits of K in a cluster
  double cluster_rank = 0.1274;      ///< For each block of that cluster
  double cluster_tile = 1.572;       ///< For each 128 x 128 accumulators that a block sends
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
    {"wgmma_64x32", {1.21, 0.04225, 0.09278, 0.01246, 0.409, 0.7638}},
    {"wgmma_64x64", {1.177, 8.563e-05, 0.09464, 0.02146, 0.5228, 1.723}},
    {"wgmma_64x96", {1.558, 0.133, 0.03256, 0.04471, 0.5905, 1.586}},
    {"wgmma_64x128", {1.429, 0.1854, 0.03579, 0.0259, 0.5768, 1.995}},
    {"wgmma_64x192", {1.685, 0.116, 0.2499, 0.03632, 0.6613, 2.472}},
    {"wgmma_128x64", {1.576, 0.07023, 0.1615, 0.04539, 0.4786, 1.163}},
    {"wgmma_128x128", {1.823, 0.3129, 0.3006, 0.08018, 0.6626, 1.821}},
    {"wgmma_128x160", {1.916, 0.4155, 0.353, 0.02902, 0.9031, 1.649}},
    {"wgmma_128x192", {2.365, 0.433, 0.4842, 0.01972, 0.8113, 3.692}},
    {"wgmma_128x256", {2.792, 0.6925, 0.4348, 0.0004438, 0.9279, 3.943}},
    {"wgmma_192x64", {1.307, 0.2706, 0.09738, 0.02827, 0.6255, 1.358}},
    {"wgmma_192x96", {1.551, 0.3765, 0.1369, 0.1231, 0.9542, 1.944}},
    {"wgmma_192x128", {1.519, 0.5262, 0.4281, 0.008013, 0.8209, 2.329}},
    {"wgmma_turns_128x128", {0.5898, 0.3134, 0.3003, 0.04188, 1.939, 6.276}},
    {"wgmma_turns_128x192", {0.8365, 0.2454, 0.4993, 0.0001333, 2.131, 32.48}},
    {"wgmma_adding_128x128", {0.5875, 0.2445, 0.327, 0.05797, 1.776, 5.121}},
    {"wgmma_swapped_256x128", {1.734, 0.4624, 0.6329, 0.06024, 1.46, 0}},
    {"wgmma_swapped_200x192", {1.698, 0.7281, 0.7303, 0.02068, 1.532, 0}},
    {"wgmma_gated_128x256", {2.281, 0.3497, 0.6057, 0.03744, 0.6883, 0}},
    {"wgmma_unaligned_64x64", {2.794, 0.1876, 0.134, 0.2906, 0.5353, 1.361}},
    {"wgmma_unaligned_128x64", {3.456, 0.2577, 0.2478, 0.3427, 0.5046, 1.442}},
    {"wgmma_unaligned_128x128", {3.588, 0.4478, 0.0295, 0.404, 0.8884, 2.415}},
    {"wgmma_tf32_64x32", {1.029, 0.01737, 0.1218, 0.02334, 0.3408, 0.7111}},
    {"wgmma_tf32_64x64", {1.465, 0.04753, 0.1006, 0.05239, 0.4396, 1.315}},
    {"wgmma_tf32_128x64", {1.835, 0.07826, 0.1725, 0.046, 0.2514, 1.001}},
    {"wgmma_tf32_128x128", {2.104, 0.2637, 0.2881, 0.07918, 0.4697, 1.65}},
    {"wgmma_tf32_128x256", {2.368, 0.3412, 0.6653, 0.01008, 0.7653, 4.327}},
    {"wgmma_tf32_192x128", {1.632, 0.42, 0.53, 0.008877, 0.6404, 1.38}},
    {"wgmma_tf32_turns", {0.3943, 0.2446, 0.4946, 0.01075, 1.422, 27.5}},
    {"wgmma_tf32_swapped", {1.81, 0.569, 0.676, 0.03124, 0.2657, 0}},
    {"wgmma_scaled_turns", {0.4565, 0.2446, 0.497, 0.009874, 2.88, 28.96}},
    {"wgmma_bf16x6", {5.478, 1.991, 0.4847, 1.112, 0, 7.67}},
    {"wgmma_fp16x3", {6.258, 0.9571, 0.3818, 0.486, 0, 5.442}},
    {"wgmma_i32_64x64", {1.495, 0.1071, 0.008648, 0.1017, 0, 0.3531}},
    {"wgmma_i32_128x256", {2.206, 0.2851, 0.6692, 0.3931, 0, 2.341}},
    {"wgmma_i64", {0.01174, 0.1205, 0.3193, 0.1463, 0, 5.963}},
}};
// clang-format on

static_assert(kConfigCosts.follows_the_table(), "list each configuration's costs, in order");

}  // namespace tcmm::wgmma
