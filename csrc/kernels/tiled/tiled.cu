#include "kernels/tiled/tiled.h"

#include "device/dependent_launch.cuh"
#include "kernels/tiled/async/async.h"
#include "kernels/tiled/sweep.cuh"
#include "plan/schedule/occupancy.h"

namespace tcmm::tiled {

template <int kConfig>
__global__ __launch_bounds__(
    kConfigs[kConfig].subtiles(),
    kConfigs[kConfig].blocks_per_sm) void kernel(const __grid_constant__ Gemm gemm) {
  constexpr Tile kTile = kConfigs[kConfig].tile;
  extern __shared__ __align__(128) char shared[];

  // With the other rasters compiled in, ptxas schedules the main loop up to 5% slower.
  const Work work = gemm.schedule.at</*kPlain=*/true>(blockIdx.x);
  const Position at{gemm.batch.index(work.matrix), work.row, work.col, work.split};
  const int k_begin = work.k_begin * kTile.k;
  ThreadTile<AccumOf<kConfigs[kConfig].math>, kConfig> accum;
  sweep(accum, gemm, at, k_begin, min(gemm.k - k_begin, work.k_tiles * kTile.k), shared, [] {
    wait_for_previous_kernel();
    let_next_kernel_start();
  });
  accum.store(gemm.output, at, shared);
}

template <int kConfig>
__global__ __launch_bounds__(
    kConfigs[kConfig].subtiles(),
    kConfigs[kConfig].blocks_per_sm) void grouped_kernel(const __grid_constant__ GroupedGemm
                                                             params) {
  extern __shared__ __align__(128) char shared[];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const GroupedWork work = params.groups.at(blockIdx.x);
  if (!work.present()) return;
  const Position at{work.batch(), work.row, work.col};
  ThreadTile<AccumOf<kConfigs[kConfig].math>, kConfig> accum;
  sweep(accum, params.gemm, at, work.k, work.k_count, shared, [] {});
  accum.store(params.gemm.output, at, shared);
}

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  const Gemm& gemm = steps.gemm;
  const Config& config = choice.config();
  if (is_async(config)) return async::launch(pass, steps, queue);
  const Grid grid{gemm.stream.items(), config.subtiles(),
                  limit_occupancy(shared_bytes(config), choice, queue.gpu)};
  visit_config<loads_through_registers>(choice.config_index, [&](auto fixed) {
    if constexpr (kConfigs[fixed].grouped) {
      tcmm::launch(grouped_kernel<fixed>, grid, {gemm, steps.groups}, queue);
    } else {
      tcmm::launch(kernel<fixed>, grid, gemm, queue);
    }
  });
}

}  // namespace tcmm::tiled
