#pragma once

#include "device/dependent_launch.cuh"
#include "device/stream_k.cuh"
#include "kernels/tiled/async/mainloop.cuh"
#include "kernels/tiled/async/staged_tile.cuh"

// The tiled kernel for float32 on Hopper. Every instruction that is no multiply-add takes the place
// of one, so operands go to shared memory without passing through registers.
namespace tcmm::tiled::async {

template <int kConfig>
__global__ __launch_bounds__(
    kConfigs[kConfig].subtiles(),
    kConfigs[kConfig].blocks_per_sm) void kernel(const __grid_constant__ Params params) {
#if __CUDA_ARCH__ == 900
  using Loop = Mainloop<kConfig>;
  using Staged = StagedTile<kConfig>;
  static_assert(Loop::kWarps * sizeof(Staged) <= buffer_bytes(kConfigs[kConfig]));
  extern __shared__ __align__(1024) char shared[];
  const Gemm& gemm = params.gemm;
  const int warp = warp_index();
  // The shuffle keeps the compiler from recomputing the address in every loop.
  Loop loop(params, __shfl_sync(kAllLanes, shared_address(shared), 0), warp);

  wait_for_previous_kernel();
  let_next_kernel_start();
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < gemm.stream.items();
       item = gemm.stream.next(item, gridDim.x)) {
    const Work work = gemm.stream.at(gemm.schedule, item);
    const BatchIndex batch = gemm.batch.index(work.matrix);
    typename Loop::Accumulators accum;
    loop.run(work, batch, accum);

    float sums[Staged::kCount];
    Staged::gather(accum, sums);
    // The epilogue borrows the stages.
    __syncthreads();
    if (!gemm.stream.is_cut(item) || join_parts<Loop::kWarps>(gemm, item, warp, sums)) {
      Staged& staged = reinterpret_cast<Staged*>(shared)[warp];
      staged.write(sums, accum.lane_row(), accum.lane_col());
      const Position corner{batch, work.row + accum.warp_row(), work.col + accum.warp_col(),
                            work.split};
      params.stores_quads ? staged.store_quads(gemm.output, corner)
                          : staged.store(gemm.output, corner);
    }
    if (gemm.stream.next(item, gridDim.x) >= gemm.stream.items()) break;
    hopper::fence_for_async_reads();
    __syncthreads();
  }
#endif
}

}  // namespace tcmm::tiled::async
