#pragma once

#include <cuda.h>

#include "kernels/launch.h"
#include "plan/steps.h"

namespace tcmm::wgmma {

constexpr int kStoreBoxRows = 16;

/// The widest swizzled box that divides a tile's columns.
constexpr int store_box_columns(int columns) { return columns % 64 == 0 ? 64 : 32; }

enum InputMap : uint8_t { kOperandA, kOperandB, kOperandUp };
enum OutputMap : uint8_t { kOut, kPreactivation, kUpProduct };

/// Two for each producer warp.
constexpr int kMaxBoxes = 8;

/// A part of a stage that one TMA instruction loads.
struct BoxLoad {
  uint64_t cache_policy;
  int offset;  ///< In the stage
  int row;     ///< In the tile
  int plane_rows;
  InputMap operand;
  bool k_major;
  bool shared;                 ///< Goes to both blocks of a pair
  PerBatchDim<uint8_t> moves;  ///< 0 along a broadcast dimension, else 1
};

struct Params {
  CUtensorMap input_maps[3];
  CUtensorMap output_maps[3];
  int stages;
  int stage_bytes;
  int loaded_bytes;  ///< Of a stage
  int b_offset;
  int staging_offset;
  int limbs;    ///< The bytes of an integer, else 1
  int variant;  ///< Which instruction to issue; see `variant_of`
  int box_count[2];
  bool paired;
  bool splits_in_cluster;
  bool stores_halves;
  bool stores_by_tma;
  bool scales_or_shifts;  ///< The epilogue has an alpha or an addend
  bool keeps_up_product;
  bool transposed;
  Product product;
  BoxLoad boxes[2][kMaxBoxes];  ///< For each rank of a pair
  Copy a_copy;                  ///< The fp32 modes repair from the copies' sources
  Copy b_copy;
};

/// Dtype and layouts are a branch around a short loop, not eight copies of each kernel.
constexpr int variant_of(Dtype dtype, bool a_k_major, bool b_k_major) {
  if (is_integer(dtype)) return dtype == Dtype::I8 ? 1 : 0;
  return (dtype == Dtype::BF16 ? 4 : 0) + (a_k_major ? 2 : 0) + (b_k_major ? 1 : 0);
}

/// The rows are dealt out among several files so that they compile in parallel.
constexpr int kShards = 3;

template <int kShard>
void launch_shard(int row, const Params& params, const Grid& grid, const Queue& queue);

}  // namespace tcmm::wgmma
