#include "kernels/wgmma/host/boxes.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "kernels/tensor_map.h"

namespace tcmm::wgmma {
namespace {

/// Where an operand's tile lies in a stage, and how it is used.
struct Slot {
  InputMap operand;
  int offset;
  int rows;
  int tile_rows;     ///< From one tile to the next. More than `rows` if the operand is short
  int sharers;       ///< How many blocks get this tile by multicast; 1 without multicast
  int rank_step;     ///< The difference in cluster rank between those blocks
  bool read_once;    ///< No other tile needs it, so it should not stay in L2
  int box_rows = 0;  ///< If not 0, it overrides the tallest that would fit
  bool may_have_edge_map = true;
};

/// In each set of blocks that get the same tile, assigns the box to block number `owner`, which
/// loads it and multicasts it to the set.
void assign_box(BoxLoad load, int owner, const Slot& slot, int most, Params& params) {
  for (int rank = 0; rank < params.multicast_blocks; ++rank) {
    if (rank / slot.rank_step % slot.sharers != owner) continue;
    load.receivers = 0;
    for (int sharer = 0; slot.sharers > 1 && sharer < slot.sharers; ++sharer)
      load.receivers |= 1 << (rank + (sharer - owner) * slot.rank_step);
    if (params.box_count[rank] == most)
      fail("internal error: a tile has too many boxes for its producers");
    params.boxes[rank][params.box_count[rank]++] = load;
  }
}

/// Replaces B's map with one for each of the joined weights. No tile straddles two of them.
void describe_joined(MapShape shape, const Pass& pass, Params& params) {
  constexpr std::array<InputMap, JoinedWeights::kMost> kMaps{kOperandB, kSecondWeight,
                                                             kThirdWeight};
  Matrix matrix = pass.b.matrix;
  int start = 0;
  for (int index = 0; index < JoinedWeights::kMost; ++index) {
    const JoinedWeights::Part& part = pass.joined.parts[index];
    if (index > 0) params.joined_starts[index - 1] = start;
    if (part.columns == 0) continue;
    matrix.data = part.data;
    shape.outer = part.columns;
    shape.pitch = part.pitch;
    params.input_maps[kMaps[index]] = make_tensor_map(matrix, pass.problem.batch, shape);
    start += static_cast<int>(part.columns);
  }
}

/// Makes the operand's map, and cuts its tile into boxes.
void describe_load(const Operand& operand, const Slot& slot, const Pass& pass, Params& params) {
  const Problem& problem = pass.problem;
  const Config& config = pass.choice.config();
  const bool k_major = operand.access.k_major;
  const bool of_a = slot.operand == kOperandA;
  BoxShape box = box_shape(config, slot.rows, k_major, slot.sharers);
  if (slot.box_rows > 0) box.rows = slot.box_rows;
  const int64_t rows = int64_t{operand.rows} * config.facts().planes(problem.a.dtype);
  MapShape shape = k_major ? MapShape{problem.k, rows, operand.pitch(), box.k, box.rows}
                           : MapShape{rows,     problem.k, operand.pitch(),
                                      box.rows, box.k,     slot.rows % box.rows == 0};
  shape.rounds_to_tf32 = config.math == Math::Tf32;
  shape.swizzled = k_major || !config.transposes();
  params.input_maps[slot.operand] = make_tensor_map(operand.matrix, problem.batch, shape);
  if (slot.operand == kOperandB && pass.task.joined_grain > 0) describe_joined(shape, pass, params);

  // TMA is slow to fill rows with zeros, and results from outside the operand are never stored. So
  // a box that would overhang a K-major operand loads only its last rows.
  Edge& edge = params.edges[of_a ? 0 : 1];
  edge.first_row = (operand.rows - 1) / slot.tile_rows * slot.tile_rows;
  const int inside = operand.rows - edge.first_row;
  const bool has_edge_map = k_major && inside < slot.rows && slot.may_have_edge_map;
  const InputMap edge_map = of_a ? kEdgeOfA : kEdgeOfB;
  const int edge_rows = std::max(inside % box.rows, 1);
  if (has_edge_map) {
    shape.box_outer = edge_rows;
    params.input_maps[edge_map] = make_tensor_map(operand.matrix, problem.batch, shape);
  }

  BoxLoad load{.cache_policy = slot.read_once ? kEvictFirst : kEvictNormally,
               .plane_rows = operand.rows,
               .operand = slot.operand,
               .k_major = k_major,
               .batch_mask = batch_mask_of(operand.matrix)};
  const int cuts = config.tile.k / box.k;
  const int box_bytes = box.rows * kLineBytes / cuts;
  for (int index = 0; index / cuts * box.rows < slot.rows; ++index) {
    load.offset = slot.offset + index * box_bytes;
    load.row = index / cuts * box.rows;
    load.k = index % cuts * box.k;
    params.loaded_bytes += box_bytes;
    load.edge_map = slot.operand;
    load.edge_row = load.row < inside ? edge.first_row + load.row : 0;
    if (has_edge_map && load.row + box.rows > inside) {
      load.edge_map = edge_map;
      load.edge_row = operand.rows - edge_rows;
      edge.bytes_saved += (box.rows - edge_rows) * kLineBytes;
    }
    assign_box(load, index % slot.sharers, slot, loader_warps(config) * boxes_per_producer(config),
               params);
  }
}

void fit_to_groups(const Pass& pass, int fitted_box_rows, Slot& a, Slot& b) {
  // The task's M is the mean group's. Only if it is this small do most groups read B just once.
  constexpr int64_t kRowsOfOneTile = 32;
  const Task& task = pass.task;
  b.read_once = task.m <= kRowsOfOneTile && task.b_matrices == task.matrices;
  a.may_have_edge_map = b.may_have_edge_map = false;
  if (pass.choice.config().fits_groups()) a.box_rows = fitted_box_rows;
  if (pass.groups.ragged == Ragged::M) return;
  // Boxes that lie wholly outside a narrow operand are not loaded.
  for (const auto& [slot, inside] : {std::pair(&a, task.m), {&b, task.n}})
    slot->rows = static_cast<int>(
        std::min<int64_t>(slot->rows, round_up(inside, major_box_rows(slot->rows))));
}

}  // namespace

void describe_loads(const Pass& pass, const Operand& up, const SharedLayout& layout,
                    Params& params) {
  const Problem& problem = pass.problem;
  const Task& task = pass.task;
  const Config& config = pass.choice.config();
  const Multicast multicast = pass.choice.multicast;
  Slot a{.operand = kOperandA,
         .offset = 0,
         .rows = layout.a_rows,
         .tile_rows = pass.choice.tile_rows(),
         .sharers = multicast.n,
         .rank_step = 1,
         .read_once = task.n <= config.output_columns() && task.a_matrices == task.matrices};
  Slot b{.operand = kOperandB,
         .offset = params.b_offset,
         .rows = config.output_columns(),
         .tile_rows = config.output_columns(),
         .sharers = multicast.m,
         .rank_step = multicast.n,
         .read_once = task.m <= a.tile_rows && task.b_matrices == task.matrices,
         .may_have_edge_map = !problem.gated};
  if (config.grouped) fit_to_groups(pass, params.fitted_box_rows, a, b);
  describe_load(params.gemm.b, b, pass, params);
  describe_load(params.gemm.a, a, pass, params);
  if (!problem.gated) return;
  b.operand = kOperandUp;
  b.offset += b.rows * kLineBytes;
  describe_load(up, b, pass, params);
}

void describe_packed_loads(const Pass& pass, Params& params) {
  // About what an SM would read from DRAM between the end of one kernel and the start of the next.
  constexpr int kPrefetchedBytes = 32 << 10;
  const Tile& tile = pass.choice.config().tile;
  const Operand& a = params.gemm.a;
  const bool is_read_once = a.rows <= tile.m;
  // Rows that are not loaded give results that are not stored.
  const int box_rows = std::min(a.rows, tile.m);
  params.input_maps[kOperandA] =
      make_tensor_map(a.matrix, {}, {params.gemm.k, a.rows, a.pitch(), kLineBytes / 2, box_rows});
  params.loaded_bytes = box_rows * tile.k * 2;
  params.packed = pass.packed;
  params.weight_policy = is_read_once ? kEvictFirst : kEvictNormally;
  params.prefetched_tiles =
      static_cast<int>(kPrefetchedBytes / pass.packed.parts[0].code_bytes(tile.k));
}

}  // namespace tcmm::wgmma
