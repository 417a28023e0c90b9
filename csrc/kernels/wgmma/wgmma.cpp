#include "kernels/wgmma/wgmma.h"

#include <array>

#include "kernels/wgmma/params.h"
#include "kernels/wgmma/tensor_map.h"
#include "plan/geometry.h"
#include "plan/layout.h"

namespace tcmm::wgmma {
namespace {

/// Where an operand's tile lies in a stage.
struct Slot {
  int offset;
  int rows;
  bool shared;
};

/// Fills in `map` and `load`, and returns the bytes that a stage receives.
int describe_load(const Operand& operand, const Slot& slot, const Pass& pass, CUtensorMap& map,
                  TileLoad& load) {
  const Problem& problem = pass.problem;
  const Config& config = pass.choice.config();
  const bool k_major = operand.access.k_major;
  const int box_rows = k_major ? slot.rows / (slot.shared ? 2 : 1) : major_box_rows(slot.rows);
  load = {.offset = slot.offset,
          .boxes = ceil_div(slot.rows, box_rows),
          .box_rows = box_rows,
          .plane_rows = operand.rows,
          .k_major = k_major,
          .shared = slot.shared};
  for (int dim = 0; dim < kBatchDims; ++dim) {
    load.moves[dim] = operand.matrix.batch_stride[dim] == 0 ? 0 : 1;
  }
  const int64_t rows = int64_t{operand.rows} * planes_of(config, problem.a.dtype);
  const bool promote = pass.choice.knobs[3] == 0;
  map = make_tensor_map(operand.matrix, problem.batch,
                        k_major ? MapShape{problem.k, rows, operand.pitch(), config.tile.k, box_rows, promote}
                                : MapShape{rows, problem.k, operand.pitch(), box_rows, config.tile.k, promote});
  return load.boxes * box_rows * kLineBytes;
}

void describe_loads(const Pass& pass, const Layout& layout, Params& params) {
  const Problem& problem = pass.problem;
  const Sharing sharing = pass.choice.sharing;
  const Slot a{0, layout.a_rows, sharing == Sharing::A};
  const Slot b{layout.a_bytes, pass.choice.config().output_columns(), sharing == Sharing::B};
  params.loaded_bytes = describe_load(params.product.a, a, pass, params.a_map, params.a) +
                        describe_load(params.product.b, b, pass, params.b_map, params.b);
  if (problem.gated) {
    const Operand up = operand_of(problem.up.transposed(), problem.n, problem.k, problem.batch);
    const Slot beside_b{b.offset + b.rows * kLineBytes, b.rows, b.shared};
    params.loaded_bytes += describe_load(up, beside_b, pass, params.up_map, params.up);
  }
}

void describe_stores(const Pass& pass, Params& params) {
  const Problem& problem = pass.problem;
  const int columns = store_box_columns(pass.choice.config().output_columns());
  const auto describe = [&](const Matrix& matrix, CUtensorMap& map) {
    if (!matrix.present()) return;
    map = make_tensor_map(matrix, problem.batch,
                          {problem.n, problem.m, matrix.row_stride, columns, kStoreBoxRows});
  };
  describe(problem.out, params.out_map);
  describe(problem.epilogue.preactivation, params.preactivation_map);
  describe(problem.up_product, params.up_product_map);
  params.scales_or_shifts = problem.epilogue.addend.present() || !problem.epilogue.alpha.is_one();
  params.keeps_up_product = problem.up_product.present();
}

}  // namespace

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  const Dtype dtype = pass.task.dtype;
  const Layout memory = layout(pass.task, choice, queue.gpu);

  Params params{};
  params.product = steps.product;
  params.a_copy = steps.a_copy;
  params.b_copy = steps.b_copy;
  params.stages = memory.stages;
  params.stage_bytes = memory.stage_bytes;
  params.prefetched_tiles = choice.knobs[1] == 0 ? memory.stages : (choice.knobs[1] - 1) * memory.stages;
  params.limbs = is_integer(dtype) ? size_of(dtype) : 1;
  params.variant = variant_of(dtype, params.product.a.access.k_major, params.product.b.access.k_major);
  params.transposed = pass.problem.transposed;
  params.cluster_size = choice.cluster_size();
  params.splits_in_cluster = choice.splits_in_cluster;
  params.stores_by_tma = stores_by_tma(pass.task, choice);
  describe_loads(pass, memory, params);
  if (params.stores_by_tma) describe_stores(pass, params);

  const Grid grid{.blocks = blocks(params.product.schedule.items(), choice, queue.gpu),
                  .threads = threads(choice.config()),
                  .shared_bytes = memory.shared_bytes,
                  .cluster_size = choice.cluster_size()};
  constexpr std::array<decltype(&launch_shard<0>), kShards> kLaunchers{
      launch_shard<0>, launch_shard<1>, launch_shard<2>};
  kLaunchers[choice.row % kShards](choice.row, params, grid, queue);
}

}  // namespace tcmm::wgmma
