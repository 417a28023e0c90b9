#include "kernels/tiled/async/async.h"

#include "kernels/tensor_map.h"
#include "kernels/tiled/async/kernel.cuh"
#include "plan/schedule/occupancy.h"
#include "plan/schedule/splits.h"

namespace tcmm::tiled::async {
namespace {

Side side_of(const Operand& operand, const Gemm& gemm, int first_row, int tile_rows) {
  Side side{
      .operand = operand, .first_panel = first_row / kPanelSide, .panels = tile_rows / kPanelSide};
  if (!operand.access.aligned) return side;
  for (int dim = 0; dim < kBatchDims; ++dim)
    side.batch_mask[dim] = operand.matrix.batch_stride[dim] == 0 ? 0 : -1;
  const bool k_major = operand.access.k_major;
  side.map = make_tensor_map(operand.matrix, gemm.batch,
                             {.inner = k_major ? gemm.k : operand.rows,
                              .outer = k_major ? operand.rows : gemm.k,
                              .pitch = operand.pitch(),
                              .box_inner = kPanelSide,
                              .box_outer = kPanelSide,
                              .swizzled = k_major});
  return side;
}

}  // namespace

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  const Config& config = choice.config();
  const Gemm& gemm = steps.gemm;
  const Params params{.sides = {side_of(gemm.a, gemm, 0, config.tile.m),
                                side_of(gemm.b, gemm, config.tile.m, config.tile.n)},
                      .gemm = gemm,
                      .only_tma = gemm.a.access.aligned && gemm.b.access.aligned,
                      .stores_quads = can_store_quads(gemm.output)};
  const Grid grid{blocks_to_launch(gemm.stream, choice, queue.gpu), config.subtiles(),
                  limit_occupancy(shared_bytes(config), choice, queue.gpu)};
  visit_config<is_async>(choice.config_index,
                         [&](auto fixed) { tcmm::launch(kernel<fixed>, grid, params, queue); });
}

}  // namespace tcmm::tiled::async
