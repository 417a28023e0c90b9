#pragma once

#include <cuda.h>

#include "kernels/cache_policy.h"
#include "kernels/launch.h"
#include "plan/store_path.h"

namespace tcmm::wgmma {

constexpr int kStoreBoxRows = 16;
/// With swapped operands a warp holds kStoreBoxRows columns, and loads this many rows at a time.
constexpr int kSwappedInputRows = 64;

/// The widest swizzled box that divides a tile's columns.
constexpr int store_box_columns(int columns, int element_bytes) {
  return element_bytes == 2 && columns % 64 == 0 ? 64 : 32;
}

/// An edge map has a shorter box, which ends with the operand. A gated product has no tile input,
/// and joined weights have neither that nor an edge.
enum InputMap : uint8_t {
  kOperandA,
  kOperandB,
  kEdgeOfA,
  kEdgeOfB,
  kOperandUp,
  kTileInput = kOperandUp,
  kSecondWeight = kEdgeOfB,
  kThirdWeight = kOperandUp
};

/// A Slope saves no outputs, so it reuses those two maps for `up` and its gradient. It loads z as
/// the tile input.
enum OutputMap : uint8_t {
  kOut,
  kPreactivation,
  kUpProduct,
  kSavedUp = kPreactivation,
  kUpGradient = kUpProduct
};

/// Two for each producer warp.
constexpr int kMaxBoxes = 8;

/// A part of a stage that one TMA instruction loads.
struct BoxLoad {
  uint64_t cache_policy;
  int plane_rows;   ///< The operand's rows. Any further planes follow as more rows
  int edge_row;     ///< Where the box starts in the operand, for its last tile
  uint16_t offset;  ///< In the stage
  uint8_t row;      ///< In the tile
  uint8_t k;        ///< In the K tile
  InputMap operand;
  InputMap edge_map;  ///< The map for the operand's last tile
  bool k_major;
  uint8_t receivers;  ///< A bit for each rank that gets the box, or 0 without multicast
  PerBatchDim<uint8_t> batch_mask;  ///< 0 along a broadcast dimension, else 1
};

constexpr PerBatchDim<uint8_t> batch_mask_of(const Matrix& matrix) {
  PerBatchDim<uint8_t> mask{};
  for (int dim = 0; dim < kBatchDims; ++dim) mask[dim] = matrix.batch_stride[dim] == 0 ? 0 : 1;
  return mask;
}

/// An operand's last tile. With multicast, tiles past it load the same rows.
struct Edge {
  int first_row;
  int bytes_saved;  ///< In each stage, by the edge map
};

/// The M x N matrix that the epilogue adds in registers.
struct TileInputParams {
  bool present;
  Dtype dtype;
  PerBatchDim<uint8_t> batch_mask;
  float factor;
};

struct Params {
  CUtensorMap input_maps[5];
  CUtensorMap output_maps[3];
  Divisor stages;
  int stage_chunks;    ///< A stage's size, in 16-byte units
  int loaded_bytes;    ///< What TMA writes to a stage
  int b_offset;        ///< In a stage
  int lines;           ///< The lines in a stage, A's and then B's
  int staging_offset;  ///< In shared memory
  int tile_rows;       ///< Fewer than the configuration's only if it swaps its operands
  int limbs;           ///< The element size in bytes for integers, else 1
  int variant;         ///< See kernels/variant.h and features.h; for integers, 1 if int8
  int box_count[Multicast::kMostBlocks];
  int multicast_blocks;  ///< 1 without multicast
  StorePath store_path;
  uint64_t store_policy;
  bool splits_in_cluster;
  bool has_bias;
  bool lets_next_start;
  bool keeps_up_product;
  bool batch_invariant;  ///< The order of the sums may not depend on the tile or the layout
  Edge edges[2];         ///< Of A and B
  TileInputParams tile_input;
  Gemm gemm;
  BoxLoad boxes[Multicast::kMostBlocks][kMaxBoxes];  ///< For each rank
  Copy a_copy;  ///< The fp32 modes read the ranges of the copies' rows
  Copy b_copy;
  Doubts doubts;
  Condition condition;
  Slope slope;
  Exponentials exponentials;
  int joined_starts[2];  ///< The first columns of the second and third weights of a joined B
  GroupTable groups;
  int fitted_box_rows;
  Scales scales;
  int scales_offset;  ///< In shared memory
  int scale_slot_bytes;
  PackedWeights packed;
  uint64_t weight_policy;
  int prefetched_tiles;  ///< The K tiles of its weight that a block asks for before it may read
};

/// The configurations are spread over several files, so that they compile in parallel. fp8 and
/// packed weights have a file each, which alone includes their parts.
constexpr int kShards = 5;

constexpr int shard_of(int config_index) {
  const Config& config = kConfigs[config_index];
  if (config.load == Load::Packed) return 4;
  return config.facts().precision == Precision::Fp8 ? 3 : config_index % 3;
}

using Kernel = void (*)(Params);

/// `specialisation` is an index among those of features.h.
template <int kShard>
Kernel kernel_of_shard(int config_index, int specialisation);

Kernel grouped_kernel_of(int config_index, int specialisation);

}  // namespace tcmm::wgmma
