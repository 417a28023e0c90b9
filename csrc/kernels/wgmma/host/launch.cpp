#include "kernels/wgmma/host/boxes.h"
#include "kernels/wgmma/host/selection.h"
#include "kernels/wgmma/host/stores.h"
#include "kernels/wgmma/wgmma.h"

namespace tcmm::wgmma {

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Problem& problem = pass.problem;
  const Task& task = pass.task;
  const Choice& choice = pass.choice;
  const Gemm& gemm = steps.gemm;
  const SharedLayout layout = shared_layout(task, choice, queue.gpu);
  const StorePath path = store_path(task, choice);
  const int staging_offset = kBarrierBytes + layout.stages * layout.stage_bytes;
  Params params{
      .stages = Divisor(layout.stages),
      .stage_chunks = layout.stage_bytes / 16,
      .b_offset = layout.a_rows * kLineBytes,
      .lines = layout.lines,
      .staging_offset = staging_offset,
      .tile_rows = choice.tile_rows(),
      .limbs = is_integer(task.dtype) ? size_of(task.dtype) : 1,
      .variant = loop_variant(pass, steps),
      .multicast_blocks = choice.multicast.blocks(),
      .store_path = path,
      // An output that L2 cannot hold would only push the operands out.
      .store_policy = task.matrices * task.m * task.n * size_of(task.out_dtype) > queue.gpu.l2_bytes
                          ? kEvictFirst
                          : kEvictNormally,
      .splits_in_cluster = choice.split_k == SplitK::Cluster,
      .has_bias = path != StorePath::General && gemm.output.epilogue.addend.present() &&
                  !adds_matrix(problem),
      .lets_next_start = lets_next_kernel_start(gemm.schedule.items(), choice, queue.gpu),
      .keeps_up_product = problem.up_product.present(),
      .batch_invariant = task.options.batch_invariant,
      .gemm = gemm,
      .a_copy = steps.a_copy,
      .b_copy = steps.b_copy,
      .doubts = steps.doubts,
      .condition = steps.condition,
      .slope = pass.slope,
      .exponentials = pass.exponentials,
      .groups = steps.groups,
      .fitted_box_rows = fitted_box_rows(choice),
      .scales = steps.scales,
      .scales_offset =
          staging_offset + 4 * consumer_warpgroups(choice.config()) * kStagingBytesPerWarp,
      .scale_slot_bytes = layout.scale_bytes};
  if (choice.config().load == Load::Tma) describe_loads(pass, steps.up, layout, params);
  if (choice.config().load == Load::Packed) {
    describe_packed_loads(pass, params);
  } else if (path == StorePath::Tma) {
    describe_stores(pass, params);
  }

  const Grid grid{.blocks = persistent_blocks(gemm.stream.items(), choice, queue.gpu),
                  .threads = threads(choice.config()),
                  .shared_bytes = shared_budget(queue.gpu, choice.blocks_per_sm),
                  .cluster_size = choice.cluster_size(),
                  // Early blocks land wherever SMs fall free, which would break up the 4x4 groups.
                  .may_start_early = !choice.blocked_raster};
  tcmm::launch(select_kernel(choice, params), grid, params, queue);
}

}  // namespace tcmm::wgmma
