#pragma once

#include <algorithm>
#include <cstdint>

#include "core/gpu.h"
#include "plan/choice.h"
#include "plan/task.h"

// Threads and shared memory of each family, known to both the planner and the kernels.
namespace tcmm {

/// The system keeps 1 KB of an SM's shared memory for each block.
constexpr int shared_budget(const Gpu& gpu, int blocks_per_sm) {
  return (gpu.shared_bytes_per_block + 1024) / blocks_per_sm - 1024;
}

/// Asks for enough shared memory that no more blocks than were planned fit an SM. Blocks that start
/// early would otherwise crowd onto whichever SMs are free first.
constexpr int at_most_per_sm(int shared_bytes, const Choice& choice, const Gpu& gpu) {
  if (choice.blocks_per_sm >= choice.config().blocks_per_sm) return shared_bytes;
  return std::max(shared_bytes, shared_budget(gpu, choice.blocks_per_sm + 1) + 1024);
}

constexpr Schedule::Shape schedule_shape(const Task& task, const Choice& choice) {
  const Config& config = choice.config();
  return {.m = task.m,
          .n = task.n,
          .k = task.k,
          .matrices = task.matrices,
          .tile = {config.tile.m, config.output_columns(), config.tile.k},
          .splits = choice.splits,
          .sharing = choice.sharing};
}

namespace wmma {

constexpr int kStages = 3;

/// Eight more elements a line put the eight lines of a fragment load in different banks.
constexpr int kPadding = 8;

/// Room for an operand's tile in either layout.
constexpr int tile_elements(int rows, int k) { return rows * k + kPadding * std::max(rows, k); }

constexpr int shared_bytes(const Config& config) {
  const Tile& tile = config.tile;
  return kStages * 2 * (tile_elements(tile.m, tile.k) + tile_elements(tile.n, tile.k));
}

}  // namespace wmma

namespace tiled {

/// Keeps lines 16-byte aligned while spreading a transposing store over the banks.
constexpr int kPadding = 4;
constexpr int kStripRows = 16;
constexpr int kStripColumns = 32;

constexpr int shared_bytes(const Config& config) {
  const bool wide = config.arithmetic == Arithmetic::F64 || config.arithmetic == Arithmetic::I64;
  const int tiles = 2 * config.tile.k * (config.tile.m + config.tile.n + 2 * kPadding);
  const int strips = config.parts() / 32 * kStripRows * kStripColumns;
  return (wide ? 8 : 4) * std::max(tiles, strips);
}

}  // namespace tiled

namespace tiny {

constexpr int kDirectThreads = 256;

/// Steps of K whose loads a thread has in flight together.
constexpr int loads_at_once(int rows) { return rows == 1 ? 8 : 4; }

enum class Lanes : uint8_t { AlongK, AlongColumns, AlongRows };

/// Neighbouring threads follow the lines of the larger operand.
constexpr Lanes lanes_of(const Task& task, const Choice& choice) {
  const bool follows_b = task.n * 4 >= task.m || task.n >= 32;
  if ((follows_b ? task.b : task.a).k_major)
    return choice.splits > 1 ? Lanes::AlongK : Lanes::AlongColumns;
  return follows_b ? Lanes::AlongColumns : Lanes::AlongRows;
}

}  // namespace tiny

namespace wgmma {

constexpr int kLineBytes = 128;
constexpr int kMaxStages = 16;
constexpr int kBarrierBytes = 1024;  ///< Also the alignment that the swizzle needs
constexpr int kStagingBytesPerWarp = 4096;

constexpr int consumers(const Config& config) {
  return config.has(kTakesTurns) ? 2 : config.parts();
}

/// Two consumers need the producer's registers, and only a whole warpgroup can give them up.
constexpr bool moves_registers(const Config& config) {
  return consumers(config) == 2 && config.blocks_per_sm == 1;
}

constexpr int producer_warps(const Config& config) { return moves_registers(config) ? 4 : 2; }

constexpr int threads(const Config& config) {
  return 128 * consumers(config) + 32 * producer_warps(config);
}

constexpr bool stores_halves(const Task& task, const Choice& choice) {
  const bool activates = choice.config().has(kActivates);
  return !choice.splits_in_workspace() &&
         (task.store == Store::Linear || (task.store == Store::Activated && activates));
}

/// The most rows that a box of an M- or N-major operand holds.
constexpr int major_box_rows(int tile_rows) { return std::min(tile_rows, 64); }

/// A K-major tile is one box, or one for each block of a pair. Where the last tile would reach 64
/// rows or more past the operand, shorter boxes let the producer skip those.
constexpr int rows_of_box(const Config& config, int tile_rows, int64_t rows, bool k_major,
                          bool shared) {
  if (!k_major) return major_box_rows(tile_rows);
  const bool overhangs = round_up(rows, tile_rows) - rows >= 64;
  if (overhangs && config.arithmetic == Arithmetic::Half && tile_rows % 64 == 0) return 64;
  return tile_rows / (shared ? 2 : 1);
}

/// Shared memory holds barriers, then the ring of stages, then each warp's staging buffer.
struct Layout {
  int a_rows;  ///< A few rows need not fill the tile: wgmma then reads on, into unused sums
  int a_bytes;
  int stage_bytes;
  int stages;
};

constexpr Layout layout(const Task& task, const Choice& choice, const Gpu& gpu) {
  const Config& config = choice.config();
  const bool half = config.arithmetic == Arithmetic::Half;
  const int row_multiple = choice.sharing == Sharing::A ? 16 : 8;
  int a_rows = config.tile.m;
  int b_rows = config.tile.n;
  if (!half || task.a.k_major || (choice.copy_a && !task.a.contiguous)) {
    a_rows = static_cast<int>(std::min<int64_t>(a_rows, round_up(task.m, row_multiple)));
  }
  if (half && !task.b.k_major) b_rows = round_up(b_rows, major_box_rows(b_rows));
  const int stage_bytes = (a_rows + b_rows) * kLineBytes;
  const int fixed_bytes = kBarrierBytes + consumers(config) * 4 * kStagingBytesPerWarp;
  const int budget = shared_budget(gpu, choice.blocks_per_sm);
  return {.a_rows = a_rows,
          .a_bytes = a_rows * kLineBytes,
          .stage_bytes = stage_bytes,
          .stages = std::min((budget - fixed_bytes) / stage_bytes, kMaxStages)};
}

/// A cluster that splits K gathers each warp's sums, from every block, where the stages were.
constexpr int partial_sum_bytes(const Config& config, int splits) {
  return round_up(4 * config.parts(), splits) * config.part.m * config.part.n;
}

constexpr bool can_split_in_cluster(const Config& config) {
  return config.family == Family::Wgmma && config.arithmetic != Arithmetic::I64 &&
         !config.has(kTakesTurns) && !config.has(kGates);
}

/// Persistent blocks: as few as finish in the same number of rounds, which keeps the rounds even.
constexpr int64_t blocks(int64_t items, const Choice& choice, const Gpu& gpu) {
  if (choice.splits_in_cluster()) return items;
  const int cluster = choice.cluster_size();
  const int64_t clusters = items / cluster;
  const int slots = std::max(gpu.sm_count * choice.blocks_per_sm / cluster, 1);
  return ceil_div(clusters, ceil_div(clusters, slots)) * cluster;
}

}  // namespace wgmma
}  // namespace tcmm
