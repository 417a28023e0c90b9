#include "kernels/wmma/swizzled/swizzled.h"

#include "device/stream_k.cuh"
#include "kernels/wmma/swizzled/mainloop.cuh"
#include "kernels/wmma/swizzled/store.cuh"
#include "plan/schedule/occupancy.h"
#include "plan/schedule/splits.h"

namespace tcmm::wmma::swizzled {

struct Params {
  Gemm gemm;
  bool stores_chunks;
};

template <int kConfig>
__global__ __launch_bounds__(kThreads<kConfig>, kConfigs[kConfig].blocks_per_sm) void kernel(
    const __grid_constant__ Params params) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(128) char shared[];
  const Gemm& gemm = params.gemm;
  const Output& output = gemm.output;
  constexpr bool kStreamK = can_stream_k(kConfigs[kConfig]);
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < gemm.stream.items();
       item = kStreamK ? gemm.stream.next(item, gridDim.x) : UINT32_MAX) {
    const Work work = kStreamK ? gemm.stream.at(gemm.schedule, item) : gemm.schedule.at<true>(item);
    const BatchIndex batch = gemm.batch.index(work.matrix);
    WarpSums<kConfig> sums;
    // The last item's epilogue borrowed the stages.
    if (item != blockIdx.x) __syncthreads();
    visit_bits<3>(variant_of(gemm), [&](auto fixed) {
      Mainloop<kConfig, fixed>(gemm, work, batch, shared_address(shared)).run(sums);
    });
    __syncthreads();

    const Position at{batch, work.row + sums.row(), work.col + sums.col(), work.split};
    if (at.row >= output.m || at.col >= output.n) continue;
    if (kStreamK && gemm.stream.is_cut(item) &&
        !join_parts<kThreads<kConfig> / kWarpSize>(gemm, item, warp_index(), sums.flat())) {
      continue;
    }
    if (params.stores_chunks) {
      scale_and_add_bias(sums, output, at);
      store_chunks(sums, output, at, shared);
    } else {
      store_by_strips(sums, output, at, shared);
    }
  }
#else
  __trap();  // The planner never sends work to this code.
#endif
}

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  const Params params{steps.gemm, stores_chunks(pass.task, choice)};
  visit_config<is_swizzled>(choice.config_index, [&](auto fixed) {
    const Grid grid{blocks_to_launch(params.gemm.stream, choice, queue.gpu), kThreads<fixed>,
                    limit_occupancy(shared_bytes(choice.config()), choice, queue.gpu)};
    tcmm::launch(kernel<fixed>, grid, params, queue);
  });
}

}  // namespace tcmm::wmma::swizzled
