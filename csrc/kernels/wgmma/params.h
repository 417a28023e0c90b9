#pragma once

#include <cuda.h>

#include "kernels/launch.h"
#include "plan/store_path.h"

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
  int plane_rows;   ///< The operand's rows. Any further planes follow as more rows
  uint16_t offset;  ///< In the stage
  uint8_t row;      ///< In the tile
  uint8_t k;        ///< In the K tile
  InputMap operand;
  bool k_major;
  uint8_t receivers;  ///< A bit for each rank that gets the box, or 0 without multicast
  PerBatchDim<uint8_t> batch_mask;  ///< 0 along a broadcast dimension, else 1
};

struct Params {
  CUtensorMap input_maps[3];
  CUtensorMap output_maps[3];
  Divisor stages;
  int stage_chunks;    ///< A stage's size, in 16-byte units
  int loaded_bytes;    ///< What TMA writes to a stage
  int b_offset;        ///< In a stage
  int lines;           ///< The lines in a stage, A's and then B's
  int staging_offset;  ///< In shared memory
  int limbs;           ///< The element size in bytes for integers, else 1
  int variant;         ///< For half precision, see kernels/variant.h; for integers, 1 if int8
  int box_count[Multicast::kMostBlocks];
  int multicast_blocks;  ///< 1 without multicast
  StorePath store_path;
  uint64_t store_policy;
  bool splits_in_cluster;
  bool has_bias;
  bool lets_next_start;
  bool keeps_up_product;
  bool symmetric;  ///< The fp32 modes must give the same bits when A and B change places
  Gemm gemm;
  BoxLoad boxes[Multicast::kMostBlocks][kMaxBoxes];  ///< For each rank
  Copy a_copy;  ///< The fp32 modes read the ranges of the copies' rows
  Copy b_copy;
  Doubts doubts;
  Condition condition;
};

/// The configurations are spread over several files, so that they compile in parallel.
constexpr int kShards = 3;

template <int kShard>
void launch_shard(int config_index, const Params& params, const Grid& grid, const Queue& queue);

}  // namespace tcmm::wgmma
