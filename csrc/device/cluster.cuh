#pragma once

#include "device/numeric.cuh"

// For portable kernels, which the planner gives a cluster only from compute capability 9.0.
namespace tcmm {

/// A barrier for all threads of the cluster, which orders their accesses to memory.
TCMM_DEVICE void sync_cluster_memory() {
#if __CUDA_ARCH__ >= 900
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
#endif
}

/// Adds up, in the order of their ranks, what up to eight blocks hold at `own` in shared memory.
template <class Accum>
TCMM_DEVICE Accum sum_over_cluster(const Accum* own, int blocks) {
  Accum sum{};
#if __CUDA_ARCH__ >= 900
#pragma unroll
  for (int rank = 0; rank < 8; ++rank)
    sum +=
        rank < blocks ? *static_cast<const Accum*>(__cluster_map_shared_rank(own, rank)) : Accum{};
#endif
  return sum;
}

}  // namespace tcmm
