#pragma once

#include "kernels/wgmma/consumer.cuh"
#include "kernels/wgmma/parts.cuh"

// Hopper's warp-specialised GEMM. Producer warps load tiles into a ring of stages in shared memory,
// and up to three consumer warpgroups multiply and store them. Blocks are persistent, and never
// wait for a block outside their own cluster.
namespace tcmm::wgmma {

constexpr int kProducerRegisters = 24;

/// An SM has 512 x 128 registers, so the per-thread limits of its warpgroups may add up to 512.
/// setmaxnreg changes a limit in steps of 8.
template <class C>
constexpr int kConsumerRegisters = (512 - kProducerRegisters) / (C::kConsumerWarps / 4) / 8 * 8;

template <int kConfig, bool kJoins>
__global__ void __launch_bounds__((KernelTraits<kConfig, kJoins>::kThreads),
                                  (KernelTraits<kConfig, kJoins>::kBlocksPerSm))
    kernel(const __grid_constant__ Params params) {
  using C = KernelTraits<kConfig, kJoins>;
  extern __shared__ __align__(1024) char shared[];
  // The shuffle keeps the compiler from recomputing the address in every loop.
  const Barriers barriers{__shfl_sync(kAllLanes, shared_address(shared), 0)};
  const int warp = warp_index();
  if (!C::kWritesHalves && params.condition.present()) {
    wait_for_previous_kernel();
    if (!params.condition.holds()) return;
  }

  if (warp >= C::kConsumerWarps) {
    if constexpr (C::kMovesRegisters) lower_register_limit<kProducerRegisters>();
    const Ring ring(barriers.shared, params);
    LoaderOf<C>::produce(params, ring, warp - C::kConsumerWarps);
    __syncwarp();
    // The barrier in reduce_over_cluster counts every thread of the cluster.
    if (params.splits_in_cluster) sync_cluster();
  } else {
    if (elect_one()) barriers.init<C>(params, warp);
    Barriers::wait_until_ready(params.multicast_blocks);
    if constexpr (C::kMovesRegisters) raise_register_limit<kConsumerRegisters<C>>();
    // Kept from before setmaxnreg, the index would be spilled by the widest fp8 tiles.
    constexpr bool kIsFp8 = C::kMath == Math::Fp8 || C::kMath == Math::Fp8Fast;
    Consumer<C>(params, barriers, shared, kIsFp8 ? warp_index() : warp).run();
  }
}

template <int kShard>
constexpr bool in_shard(const Config& config) {
  return config.family == Family::Wgmma && !config.grouped &&
         shard_of(&config - kConfigs.data()) == kShard;
}

template <int kShard>
void launch_shard(int config_index, const Params& params, const Grid& grid, const Queue& queue) {
  visit_config<in_shard<kShard>>(config_index, [&](auto fixed) {
    const bool joins = params.joined_starts[0] > 0;
    tcmm::launch(joins ? kernel<fixed, kConfigs[fixed].joins()> : kernel<fixed, false>, grid,
                 params, queue);
  });
}

}  // namespace tcmm::wgmma
