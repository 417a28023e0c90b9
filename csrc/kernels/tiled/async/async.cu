#include "kernels/tiled/async/async.h"

#include "kernels/tensor_map.h"
#include "kernels/tiled/async/kernel.cuh"
#include "plan/schedule/occupancy.h"

namespace tcmm::tiled::async {
namespace {

constexpr bool is_async(const Config& config) { return config.load == Load::Async; }

Side side_of(const Operand& operand, const Gemm& gemm, int first_row, int tile_rows) {
  Side side{
      .operand = operand, .first_panel = first_row / kPanelSide, .panels = tile_rows / kPanelSide};
  if (!operand.access.aligned) return side;
  const int64_t pitch = operand.pitch();
  const MapShape k_major{gemm.k, operand.rows, pitch, kPanelSide, tile_rows};
  const MapShape row_major{.inner = operand.rows,
                           .outer = gemm.k,
                           .pitch = pitch,
                           .box_inner = kPanelSide,
                           .box_outer = kPanelSide,
                           .swizzled = false};
  side.map =
      make_tensor_map(operand.matrix, gemm.batch, operand.access.k_major ? k_major : row_major);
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
                      .stores_quads = can_store_quads(gemm.output)};
  // Only stream-K needs persistent blocks.
  const int64_t items = gemm.stream.items();
  const int64_t resident = int64_t{queue.gpu.sm_count} * choice.blocks_per_sm;
  const Grid grid{choice.split_k == SplitK::Stream ? std::min(items, resident) : items,
                  config.subtiles(), limit_occupancy(shared_bytes(config), choice, queue.gpu)};
  visit_config<is_async>(choice.config_index,
                         [&](auto fixed) { tcmm::launch(kernel<fixed>, grid, params, queue); });
}

}  // namespace tcmm::tiled::async
