#include "kernels/wmma/swizzled/swizzled.h"

#include "kernels/wmma/swizzled/mainloop.cuh"
#include "kernels/wmma/swizzled/store.cuh"
#include "plan/schedule/occupancy.h"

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
  const Work work = gemm.schedule.at<true>(blockIdx.x);
  const BatchIndex batch = gemm.batch.index(work.matrix);
  WarpSums<kConfig> sums;
  visit_bits<3>(variant_of(gemm), [&](auto fixed) {
    Mainloop<kConfig, fixed>(gemm, work, batch, shared_address(shared)).run(sums);
  });
  __syncthreads();

  const Output& output = gemm.output;
  const Position at{batch, work.row + sums.row(), work.col + sums.col(), work.split};
  if (at.row >= output.m || at.col >= output.n) return;
  if (!params.stores_chunks) return store_by_strips(sums, output, at, shared);
  scale_and_add_bias(sums, output, at);
  store_chunks(sums, output, at, shared);
#else
  __trap();  // The planner never sends work to this code.
#endif
}

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  const Params params{steps.gemm, stores_chunks(pass.task, choice)};
  visit_config<is_swizzled>(choice.config_index, [&](auto fixed) {
    const Grid grid{params.gemm.schedule.items(), kThreads<fixed>,
                    limit_occupancy(shared_bytes(choice.config()), choice, queue.gpu)};
    tcmm::launch(kernel<fixed>, grid, params, queue);
  });
}

}  // namespace tcmm::wmma::swizzled
