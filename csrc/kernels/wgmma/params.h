#pragma once

#include <cuda.h>

#include "kernels/launch.h"
#include "plan/steps.h"

namespace tcmm::wgmma {

constexpr int kStoreBoxRows = 16;

/// The widest swizzled box that divides a tile's columns.
constexpr int store_box_columns(int columns) {
  if (columns % 64 == 0) return 64;
  return columns % 32 == 0 ? 32 : 16;
}

/// How an operand's tile is cut into TMA boxes.
struct TileLoad {
  int offset = 0;  ///< In the stage
  int boxes = 0;
  int box_rows = 0;
  int plane_rows = 0;
  bool k_major = true;
  bool shared = false;  ///< Each block of a pair loads every second box for both
  BatchIndex moves{};   ///< 0 along a broadcast dimension, else 1
};

struct Params {
  CUtensorMap a_map;
  CUtensorMap b_map;
  CUtensorMap out_map;
  CUtensorMap preactivation_map;
  CUtensorMap up_map;
  CUtensorMap up_product_map;
  TileLoad a;
  TileLoad b;
  TileLoad up;
  int stages;
  int stage_bytes;
  int loaded_bytes;  ///< Of a stage
  int prefetched_tiles;
  int limbs;    ///< The bytes of an integer, else 1
  int variant;  ///< Which instruction to issue; see `variant_of`
  int cluster_size;
  bool splits_in_cluster;
  bool stores_by_tma;
  bool scales_or_shifts;  ///< The epilogue has an alpha or an addend
  bool keeps_up_product;
  bool transposed;
  Product product;
  Copy a_copy;  ///< The fp32 modes repair from the copies' sources
  Copy b_copy;
};

/// Dtype and layouts are a branch around four instructions, not eight copies of each kernel.
constexpr int variant_of(Dtype dtype, bool a_k_major, bool b_k_major) {
  if (is_integer(dtype)) return dtype == Dtype::I8 ? 1 : 0;
  return (dtype == Dtype::BF16 ? 4 : 0) + (a_k_major ? 2 : 0) + (b_k_major ? 1 : 0);
}

/// The rows are dealt out among several files so that they compile in parallel.
constexpr int kShards = 3;

template <int kShard>
void launch_shard(int row, const Params& params, const Grid& grid, const Queue& queue);

}  // namespace tcmm::wgmma
