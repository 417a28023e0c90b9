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
  GroupTable groups;
};

template <int kConfig>
TCMM_DEVICE void multiply(WarpSums<kConfig>& sums, const Gemm& gemm, const Position& corner, int k,
                          int k_count, char* shared) {
  visit_bits<3>(variant_of(gemm), [&](auto fixed) {
    Mainloop<kConfig, fixed>(gemm, corner, k, k_count, shared_address(shared)).run(sums);
  });
  __syncthreads();
}

template <int kConfig>
TCMM_DEVICE void store(WarpSums<kConfig>& sums, const Params& params, const Position& at,
                       char* shared) {
  const Output& output = params.gemm.output;
  if (!params.stores_chunks) return store_by_strips(sums, output, at, shared);
  scale_and_add_bias(sums, output, at);
  store_chunks(sums, output, at, shared);
}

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
    constexpr int kTileK = kConfigs[kConfig].tile.k;
    const int k = work.k_begin * kTileK;
    const auto k_count = static_cast<int>(min(int64_t{gemm.k} - k, int64_t{work.k_tiles} * kTileK));
    multiply(sums, gemm, {batch, work.row, work.col}, k, k_count, shared);

    const Position at{batch, work.row + sums.row(), work.col + sums.col(), work.split};
    if (at.row >= output.m || at.col >= output.n) continue;
    if (kStreamK && gemm.stream.is_cut(item) &&
        !join_parts<kThreads<kConfig> / kWarpSize>(gemm, item, warp_index(), sums.flat())) {
      continue;
    }
    store(sums, params, at, shared);
  }
#else
  __trap();  // The planner never sends work to this code.
#endif
}

template <int kConfig>
__global__ __launch_bounds__(
    kThreads<kConfig>,
    kConfigs[kConfig].blocks_per_sm) void grouped_kernel(const __grid_constant__ Params params) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(128) char shared[];
  const Output& output = params.gemm.output;
  wait_for_previous_kernel();
  const GroupedWork work = params.groups.at(blockIdx.x);
  if (!work.present()) return;
  WarpSums<kConfig> sums;
  if (work.k_count > 0)
    multiply(sums, params.gemm, {work.batch(), work.row, work.col}, work.k, work.k_count, shared);
  const Position at{work.batch(), work.row + sums.row(), work.col + sums.col()};
  if (at.row < output.m && at.col < output.n) store(sums, params, at, shared);
#else
  __trap();
#endif
}

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  const Params params{steps.gemm, stores_chunks(pass.task, choice), steps.groups};
  visit_config<is_swizzled>(choice.config_index, [&](auto fixed) {
    const Grid grid{blocks_to_launch(params.gemm.stream, choice, queue.gpu), kThreads<fixed>,
                    limit_occupancy(shared_bytes(choice.config()), choice, queue.gpu)};
    if constexpr (kConfigs[fixed].grouped) {
      tcmm::launch(grouped_kernel<fixed>, grid, params, queue);
    } else {
      tcmm::launch(kernel<fixed>, grid, params, queue);
    }
  });
}

}  // namespace tcmm::wmma::swizzled
