#include "kernels/wgmma/wgmma.h"

#include <array>

#include "kernels/wgmma/params.h"
#include "kernels/wgmma/tensor_map.h"
#include "plan/geometry.h"
#include "plan/layout.h"

namespace tcmm::wgmma {
namespace {

// What `createpolicy.fractional` gives for a whole range.
constexpr uint64_t kEvictNormally = 0x1000000000000000;
constexpr uint64_t kEvictFirst = 0x12f0000000000000;

/// Where an operand's tile lies in a stage, and how it is used.
struct Slot {
  InputMap operand;
  int offset;
  int rows;
  bool shared;
  bool read_once;
};

/// Makes the operand's map, and deals its boxes out: in turn if shared, else to both blocks.
void describe_load(const Operand& operand, const Slot& slot, const Pass& pass, Params& params) {
  const Problem& problem = pass.problem;
  const Config& config = pass.choice.config();
  const bool k_major = operand.access.k_major;
  const int box_rows = rows_of_box(config, slot.rows, operand.rows, k_major, slot.shared);
  const int64_t rows = int64_t{operand.rows} * planes_of(config, problem.a.dtype);
  params.input_maps[slot.operand] = make_tensor_map(
      operand.matrix, problem.batch,
      k_major ? MapShape{problem.k, rows, operand.pitch(), config.tile.k, box_rows}
              : MapShape{rows, problem.k, operand.pitch(), box_rows, config.tile.k});

  BoxLoad load{.cache_policy = slot.read_once ? kEvictFirst : kEvictNormally,
               .plane_rows = operand.rows,
               .operand = slot.operand,
               .k_major = k_major,
               .shared = slot.shared};
  for (int dim = 0; dim < kBatchDims; ++dim)
    load.moves[dim] = operand.matrix.batch_stride[dim] == 0 ? 0 : 1;
  for (; load.row < slot.rows; load.row += box_rows) {
    load.offset = slot.offset + load.row * kLineBytes;
    params.loaded_bytes += box_rows * kLineBytes;
    for (const int rank : {0, 1}) {
      if (!slot.shared || load.row / box_rows % 2 == rank)
        params.boxes[rank][params.box_count[rank]++] = load;
    }
  }
}

void describe_loads(const Pass& pass, const Layout& layout, Params& params) {
  const Problem& problem = pass.problem;
  const Task& task = pass.task;
  const Config& config = pass.choice.config();
  const Sharing sharing = pass.choice.sharing;
  const Slot a{kOperandA, 0, layout.a_rows, sharing == Sharing::A,
               task.n <= config.output_columns() && task.a_matrices == task.matrices};
  const Slot b{kOperandB, layout.a_bytes, config.output_columns(), sharing == Sharing::B,
               task.m <= config.tile.m && task.b_matrices == task.matrices};
  describe_load(params.product.b, b, pass, params);
  describe_load(params.product.a, a, pass, params);
  if (problem.gated) {
    describe_load(operand_of(problem.up.transposed(), problem.n, problem.k, problem.batch),
                  {kOperandUp, b.offset + b.rows * kLineBytes, b.rows, b.shared, b.read_once}, pass,
                  params);
  }
}

void describe_stores(const Pass& pass, Params& params) {
  const Problem& problem = pass.problem;
  const int columns = store_box_columns(pass.choice.config().output_columns());
  const auto describe = [&](const Matrix& matrix, OutputMap map) {
    if (!matrix.present()) return;
    params.output_maps[map] = make_tensor_map(
        matrix, problem.batch, {problem.n, problem.m, matrix.row_stride, columns, kStoreBoxRows});
  };
  describe(problem.out, kOut);
  describe(problem.epilogue.preactivation, kPreactivation);
  describe(problem.up_product, kUpProduct);
}

}  // namespace

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const auto& [problem, task, choice] = pass;
  const Product& product = steps.product;
  const Layout memory = layout(task, choice, queue.gpu);
  Params params{
      .stages = memory.stages,
      .stage_bytes = memory.stage_bytes,
      .b_offset = memory.a_bytes,
      .staging_offset = kBarrierBytes + memory.stages * memory.stage_bytes,
      .limbs = is_integer(task.dtype) ? size_of(task.dtype) : 1,
      .variant = variant_of(task.dtype, product.a.access.k_major, product.b.access.k_major),
      .paired = choice.sharing != Sharing::None,
      .splits_in_cluster = choice.splits_in_cluster(),
      .stores_halves = stores_halves(task, choice),
      .stores_by_tma = stores_halves(task, choice) && task.aligned_output,
      .scales_or_shifts = problem.epilogue.addend.present() || !problem.epilogue.alpha.is_one(),
      .keeps_up_product = problem.up_product.present(),
      .transposed = problem.transposed,
      .product = product,
      .a_copy = steps.a_copy,
      .b_copy = steps.b_copy};
  describe_loads(pass, memory, params);
  if (params.stores_by_tma) describe_stores(pass, params);

  const Grid grid{.blocks = blocks(product.schedule.items(), choice, queue.gpu),
                  .threads = threads(choice.config()),
                  .shared_bytes = shared_budget(queue.gpu, choice.blocks_per_sm),
                  .cluster_size = choice.cluster_size()};
  constexpr std::array<decltype(&launch_shard<0>), kShards> kLaunchers{
      launch_shard<0>, launch_shard<1>, launch_shard<2>};
  kLaunchers[choice.row % kShards](choice.row, params, grid, queue);
}

}  // namespace tcmm::wgmma
