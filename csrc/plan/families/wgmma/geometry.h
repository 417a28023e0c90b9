#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#include "plan/schedule/occupancy.h"
#include "plan/steps/copy.h"
#include "plan/task.h"

// A block's warps and its shared memory, which both the planner and the kernel need.
namespace tcmm::wgmma {

constexpr int kLineBytes = 128;  ///< One row of a K-major tile, and the width of the swizzle
constexpr int kMaxStages = 16;
constexpr int kBarrierBytes = 1024;  ///< Also the alignment that the swizzle needs
constexpr int kStagingBytesPerWarp = 4096;
constexpr int kFittedStagingBytesPerWarp = 3072;  ///< This leaves room for a fifth stage

/// The heights that a swapped tile may have.
constexpr int kSwappedRowStep = 8;
constexpr int kFewestSwappedRows = 64;

constexpr int consumer_warpgroups(const Config& config) {
  return config.schedule == KernelSchedule::PingPong ? 2 : config.subtiles();
}

/// Two or more consumer warpgroups need the producers' registers, which setmaxnreg hands over.
/// Producers that load by cp.async have none to spare.
constexpr bool moves_registers(const Config& config) {
  if (config.load == Load::Packed) return config.tile.m > 128;
  return consumer_warpgroups(config) > 1 && config.load == Load::Tma;
}

/// setmaxnreg and the cp.async loader each work on a whole warpgroup. With Math::Fp8, the last
/// producer warp loads the scales.
constexpr int producer_warps(const Config& config) {
  return moves_registers(config) || config.load == Load::Realigning ? 4 : 2;
}

/// In a grouped product, the last producer warp is the scheduler.
constexpr int kGroupedLoaderWarps = 3;

constexpr int loader_warps(const Config& config) {
  if (config.grouped) return kGroupedLoaderWarps;
  return producer_warps(config) - (config.math == Math::Fp8 ? 1 : 0);
}

/// A box is what one TMA instruction loads. An M- or N-major tile takes several.
constexpr int boxes_per_producer(const Config& config) {
  return config.reads_only_k_major() && loader_warps(config) > 1 ? 1 : 2;
}

constexpr int threads(const Config& config) {
  return 128 * consumer_warpgroups(config) + 32 * producer_warps(config);
}

/// The most rows in a box of an M- or N-major operand.
constexpr int major_box_rows(int tile_rows) { return std::min(tile_rows, 64); }

struct BoxShape {
  int rows;
  int k;
};

/// With multicast, each of the `sharers` blocks that need a tile loads some of its boxes.
constexpr BoxShape box_shape(const Config& config, int tile_rows, bool k_major, int sharers) {
  if (!k_major) {
    const int box_rows = major_box_rows(tile_rows);
    const auto boxes = static_cast<int>(ceil_div(tile_rows, box_rows));
    return {box_rows, config.tile.k / (sharers / std::gcd(sharers, boxes))};
  }
  return {tile_rows / sharers, config.tile.k};
}

/// A tile that is fitted to its group loads only the boxes of A that it reaches. Their height is a
/// power of two.
constexpr int fitted_box_rows(const Choice& choice) {
  return std::min(64 / choice.multicast.n,
                  static_cast<int>(std::bit_ceil<uint32_t>(choice.tile_rows())));
}

/// Shared memory holds the barriers, then the ring of stages, then each warp's staging buffer. A
/// Slope has a second set of those for its inputs. Last come the stages' scales.
struct SharedLayout {
  /// The rows of A in a stage, which are fewer than the tile's if M is small. wgmma then reads past
  /// them into B, but only for output rows that are never stored.
  int a_rows;
  /// The lines of A and then of B. The realigning loader stores one extra 16-byte chunk per line,
  /// after the last line.
  int lines;
  int stage_bytes;
  int scale_bytes;  ///< For each stage
  int stages;
};

/// A has a scale for each row, and B one for each column or one that lies among the barriers.
constexpr int scale_slot_bytes(const Task& task, const Config& config) {
  if (config.math != Math::Fp8 || task.scaling == Scaling::AfterSum) return 0;
  return 4 * (config.tile.m + (task.scaling == Scaling::Blocks ? 0 : config.tile.n));
}

/// A stage holds A's boxes, the codes, and room for the scales of the smallest groups. Nothing is
/// staged.
inline SharedLayout packed_layout(const Task& task, const Choice& choice, const Gpu& gpu) {
  const Tile& tile = choice.config().tile;
  const int a_lines = tile.m * tile.k * 2 / kLineBytes;
  const int stage_bytes = a_lines * kLineBytes + tile.n * tile.k * bits_of(task.weight_format) / 8 +
                          tile.k / PackedWeight::kSmallestGroup * PackedWeight::kGroupBytes;
  const int budget = shared_budget(gpu, choice.blocks_per_sm) - kBarrierBytes;
  return {.a_rows = a_lines,
          .stage_bytes = stage_bytes,
          .stages = std::min(budget / stage_bytes, kMaxStages)};
}

inline SharedLayout shared_layout(const Task& task, const Choice& choice, const Gpu& gpu) {
  const Config& config = choice.config();
  if (config.load == Load::Packed) return packed_layout(task, choice, gpu);
  const int row_multiple = 8 * choice.multicast.n;
  int a_rows = round_up(choice.tile_rows(), row_multiple);
  int b_rows = config.tile.n;
  if (config.fits_groups()) a_rows = round_up(a_rows, fitted_box_rows(choice));
  if (!config.grouped && arrives_k_major(config, task.a, choice.copy_a)) {
    a_rows = static_cast<int>(std::min<int64_t>(a_rows, round_up(task.m, row_multiple)));
  }
  if (!config.reads_only_k_major() && !task.b.k_major)
    b_rows = round_up(b_rows, major_box_rows(b_rows));
  const int line_bytes = kLineBytes + (config.load == Load::Realigning ? 16 : 0);
  const int stage_bytes = round_up((a_rows + b_rows) * line_bytes, kBarrierBytes);
  const int buffers = consumer_warpgroups(config) * 4 * (config.store == Store::Sloping ? 2 : 1);
  const int fixed_bytes =
      kBarrierBytes +
      buffers * (config.fits_groups() ? kFittedStagingBytesPerWarp : kStagingBytesPerWarp);
  const int scale_bytes = scale_slot_bytes(task, config);
  const int budget = shared_budget(gpu, choice.blocks_per_sm);
  return {.a_rows = a_rows,
          .lines = a_rows + b_rows,
          .stage_bytes = stage_bytes,
          .scale_bytes = scale_bytes,
          .stages = std::min((budget - fixed_bytes) / (stage_bytes + scale_bytes), kMaxStages)};
}

/// Ping-pong assumes that all tiles take equally many stages, and a gate cannot be applied to
/// partial sums. A swapped tile is stored by whole warpgroups, and splits are joined by warps.
constexpr bool can_split_k(const Config& config) {
  return config.schedule == KernelSchedule::Cooperative && config.store != Store::Gating &&
         !config.has_fitted_height() && !config.grouped;
}

/// Blocks send one another 32-bit accumulators.
constexpr bool can_split_in_cluster(const Config& config) {
  return can_split_k(config) && size_of(config.facts().accumulator()) == 4;
}

/// A smaller tile's K tiles are too quick to repay the passing on of its accumulators, unless
/// they must be decoded.
constexpr bool can_stream_k(const Config& config) {
  if (config.load == Load::Packed) return true;
  return can_split_k(config) && config.load == Load::Tma && config.store == Store::Linear &&
         config.tile.m * config.tile.n >= 128 * 128;
}

/// With two sets of accumulators, an fp8 tile can start while the last one's totals are stored.
constexpr bool can_defer_stores(const Config& config) {
  return config.math == Math::Fp8 && config.tile.m == 128 && config.tile.n == 128;
}

/// The bytes of partial sums that a block receives when K is split across its cluster. They reuse
/// the memory of its stages.
constexpr int partial_sum_bytes(const Config& config, int splits) {
  return round_up(4 * config.subtiles(), splits) * config.subtile.m * config.subtile.n;
}

/// A kernel that starts early lands on whichever SMs become free first. That would crowd a
/// split-K reduction onto a few SMs, or fill a carve-out.
constexpr bool lets_next_kernel_start(int64_t items, const Choice& choice, const Gpu& gpu) {
  if (gpu.has_carveout) return false;
  return choice.split_k != SplitK::Workspace ||
         leaves_room_for_next_kernel(items, gpu.sm_count, choice.blocks_per_sm > 1);
}

/// The fewest blocks that need no more waves than a full GPU would, so that all waves are even.
constexpr int64_t persistent_blocks(int64_t items, const Choice& choice, const Gpu& gpu) {
  if (choice.split_k == SplitK::Cluster) return items;
  const int most = resident_blocks(choice, gpu);
  if (choice.split_k == SplitK::Stream || choice.config().grouped)
    return std::min<int64_t>(items, most);
  return round_up(ceil_div(items, ceil_div(items, most)), choice.cluster_size());
}

}  // namespace tcmm::wgmma
