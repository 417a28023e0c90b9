#pragma once

#include "kernels/wgmma/consumer.cuh"
#include "kernels/wgmma/producer.cuh"
#include "kernels/wgmma/unaligned_producer.cuh"

// Hopper's kernel. Producers load tiles by TMA into a ring; up to three warpgroups multiply and
// store them. Blocks are persistent, and never wait for a block outside their own cluster.
namespace tcmm::wgmma {

constexpr int kProducerRegisters = 24;

/// An SM has 512 registers for each thread of one warpgroup. They move in steps of 8.
template <class S>
constexpr int kConsumerRegisters = (512 - kProducerRegisters) / (S::kConsumerWarps / 4) / 8 * 8;

template <int kRow>
__global__ __launch_bounds__(Shape<kRow>::kThreads, Shape<kRow>::kBlocksPerSm) void kernel(
    const __grid_constant__ Params params) {
  using S = Shape<kRow>;
  extern __shared__ __align__(1024) char shared[];
  // The shuffle keeps the compiler from working out the address again in every loop.
  const Barriers barriers{__shfl_sync(kAllLanes, shared_address(shared), 0)};
  const int warp = warp_index();

  if (warp >= S::kConsumerWarps) {
    if constexpr (S::kMovesRegisters) lower_register_limit<kProducerRegisters>();
    const Ring ring(barriers.shared, params);
    if constexpr (S::kUnaligned) {
      produce_unaligned<S>(params, ring);
    } else {
      produce<S>(params, ring, warp - S::kConsumerWarps);
    }
    __syncwarp();
    if (params.splits_in_cluster) meet_cluster();  // That of sum_over_cluster counts every thread.
  } else {
    if (elect_one()) barriers.init<S>(warp, params.sharers);
    Barriers::wait_until_ready(params.sharers);
    if constexpr (S::kMovesRegisters) raise_register_limit<kConsumerRegisters<S>>();
    Consumer<S>(params, barriers, shared, warp).run();
  }
}

template <int kShard>
constexpr bool in_shard(const Config& config) {
  return config.family == Family::Wgmma && (&config - kConfigs.data()) % kShards == kShard;
}

template <int kShard>
void launch_shard(int row, const Params& params, const Grid& grid, const Queue& queue) {
  visit_row<in_shard<kShard>>(
      row, [&](auto fixed) { tcmm::launch(kernel<fixed>, grid, params, queue); });
}

}  // namespace tcmm::wgmma
