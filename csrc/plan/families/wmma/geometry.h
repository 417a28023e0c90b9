#pragma once

#include <algorithm>

#include "plan/configs.h"
#include "plan/store_path.h"

// The layout of shared memory, which both the planner and the kernel need.
namespace tcmm::wmma {

constexpr int kStages = 3;

/// Whether the configuration runs ldmatrix and mma.sync on swizzled stages, and not nvcuda::wmma on
/// padded ones. Only the former know where each sum lies, and so have an epilogue in registers.
constexpr bool is_swizzled(const Config& config) {
  return config.family == Family::Wmma && config.store != Store::General;
}

constexpr bool is_padded(const Config& config) {
  return config.family == Family::Wmma && !is_swizzled(config);
}

/// With two blocks to an SM, the loop over tiles would spill registers.
constexpr bool can_stream_k(const Config& config) {
  return is_swizzled(config) && config.blocks_per_sm == 1;
}

/// Whether alpha and a bias are applied in registers, and half precision is stored 16 bytes at a
/// time. That asks the same alignment of the output as TMA does.
constexpr bool stores_chunks(const Task& task, const Choice& choice) {
  return store_path(task, choice) == StorePath::Tma && is_half(task.out_dtype) &&
         !task.output.reads_matrix && choice.split_k != SplitK::Workspace;
}

template <int kConfig>
constexpr int kThreads = kConfigs[kConfig].subtiles() * 32;

/// Padding each line by this many elements puts the eight lines of a fragment in different banks.
constexpr int kPadding = 8;

/// Room for an operand's tile in either layout.
constexpr int tile_elements(int rows, int k) { return rows * k + kPadding * std::max(rows, k); }

constexpr int shared_bytes(const Config& config) {
  const Tile& tile = config.tile;
  if (is_swizzled(config)) return kStages * 2 * (tile.m + tile.n) * tile.k;
  return kStages * 2 * (tile_elements(tile.m, tile.k) + tile_elements(tile.n, tile.k));
}

}  // namespace tcmm::wmma
