#pragma once

#include "kernels/wgmma/general_store.cuh"
#include "kernels/wgmma/mainloop.cuh"
#include "kernels/wgmma/producer.cuh"
#include "kernels/wgmma/tma_store.cuh"

// Hopper's kernel. One thread loads tiles by TMA into a ring; one or two warpgroups multiply and
// store them. Blocks are persistent, and never wait for a block outside their own cluster.
namespace tcmm::wgmma {

constexpr int kProducerRegisters = 40;
constexpr int kConsumerRegisters = 232;

/// By this K tile, the stores of the previous output tile have left their buffers.
constexpr int kPreparingTile = 3;

template <class S>
TCMM_DEVICE void consume(const Params& params, Ring ring, char* shared, int warp) {
  const Schedule& schedule = params.product.schedule;
  const int consumer = warp / 4;
  const int part_row = S::kTurns ? 0 : consumer * S::kPartRows;
  const int warp_row = part_row + warp % 4 * 16;
  const uint32_t a_offset = part_row * kLineBytes;
  char* staging = shared + ring.staging_offset() + warp * kStagingBytesPerWarp;
  [[maybe_unused]] TmaStore<S> tma_store(params, shared_address(staging));
  typename S::Sums sums = {};

  wait_for_previous_kernel();
  for (uint32_t item = blockIdx.x, round = 0; item < schedule.items(); item += gridDim.x, ++round) {
    const Work work = schedule.at(item);
    if constexpr (S::kTurns) {
      if (round % 2 != consumer) {
        ring.skip(work.k_tiles);
        continue;
      }
      ring.wait_for_turn(round);
    }
    const BatchIndex batch = params.product.batch.index(work.matrix);
    const Position mine{batch, work.row + warp_row, work.col, work.split};

    if constexpr (S::kHalf) {
      const int last = work.k_tiles - 1;
      const int preparing = params.stores_by_tma ? min(kPreparingTile, last) : -1;
      accumulate<S>(sums, params, ring, a_offset, work.k_tiles, false, [&](int k_tile) {
        if (S::kTurns && k_tile == last) ring.pass_turn(round);
        if (k_tile == preparing) tma_store.prepare(mine);
      });
      if (S::kGated || params.stores_by_tma) {
        tma_store.finish(sums, mine);
        continue;
      }
    } else if constexpr (S::kPieces) {
      multiply_pieces<S>(sums, params, ring, a_offset, work.k_tiles);
    } else {
      multiply_limbs<S>(sums, params, ring, a_offset, work.k_tiles);
    }

    if constexpr (S::kSplitsInCluster) {
      if (params.splits_in_cluster) {
        reduce_in_cluster<S>(sums, params, shared + kBarrierBytes,
                             {batch, work.row, work.col, work.split}, warp_row);
        return;
      }
    }
    if constexpr (!S::kGated) store_by_strips<S>(sums, params, staging, mine);
  }
  if constexpr (S::kHalf) tma_store.drain();
}

template <int kRow>
__global__ __launch_bounds__(Shape<kRow>::kThreads, Shape<kRow>::kBlocksPerSm) void kernel(
    const __grid_constant__ Params params) {
  using S = Shape<kRow>;
  extern __shared__ __align__(1024) char shared[];
  const Ring ring(shared_address(shared), params);
  const int warp = warp_index();

  if (warp == 0) ring.init<S>();
  if (threadIdx.x == S::kConsumerWarps * kWarpSize) {
    prefetch_map(params.a_map);
    prefetch_map(params.b_map);
    if (params.stores_by_tma) prefetch_map(params.out_map);
  }
  __syncthreads();
  if (params.product.schedule.sharing() != Sharing::None) meet_cluster();

  if (warp >= S::kConsumerWarps) {
    if constexpr (S::kMovesRegisters) lower_register_limit<kProducerRegisters>();
    if (warp == S::kConsumerWarps && elect_one()) produce<S>(params, ring);
    __syncwarp();
    if (params.splits_in_cluster) {  // The two barriers of reduce_in_cluster count every thread.
      meet_cluster();
      meet_cluster();
    }
  } else {
    if constexpr (S::kMovesRegisters) raise_register_limit<kConsumerRegisters>();
    consume<S>(params, ring, shared, warp);
  }
}

template <int kShard>
constexpr bool in_shard(const Config& config) {
  return config.family == Family::Wgmma && (&config - kConfigs.data()) % kShards == kShard;
}

template <int kShard>
void launch_shard(int row, const Params& params, const Grid& grid, const Queue& queue) {
  visit_row<in_shard<kShard>>(row, [&](auto fixed) { tcmm::launch(kernel<fixed>, grid, params, queue); });
}

}  // namespace tcmm::wgmma
