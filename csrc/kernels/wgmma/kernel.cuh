#pragma once

#include "kernels/wgmma/cluster_sum.cuh"
#include "kernels/wgmma/half_store.cuh"
#include "kernels/wgmma/mainloop.cuh"
#include "kernels/wgmma/producer.cuh"
#include "kernels/wgmma/strip_store.cuh"

// Hopper's kernel. Producers load tiles by TMA into a ring; one or two warpgroups multiply and
// store them. Blocks are persistent, and never wait for a block outside their own cluster.
namespace tcmm::wgmma {

constexpr int kProducerRegisters = 24;
constexpr int kConsumerRegisters = 240;

/// After this many K tiles, the stores of the previous output tile have left their buffers.
constexpr int kOpeningTiles = 3;

template <class S>
TCMM_DEVICE void consume(const Params& params, const Barriers& barriers, char* shared, int warp) {
  const Schedule& schedule = params.product.schedule;
  const int consumer = warp / 4;
  const int part_row = S::kTurns ? 0 : consumer * S::kPartRows;
  char* staging = shared + params.staging_offset + warp * kStagingBytesPerWarp;
  Mainloop<S> mainloop(params, barriers.shared, part_row);
  [[maybe_unused]] HalfStore<S> half_store(params, staging);
  typename S::Sums sums = {};

  if (params.stores_by_tma && threadIdx.x == 0) prefetch_map(params.output_maps[kOut]);
  wait_for_previous_kernel();
  let_next_kernel_start();
  for (uint32_t item = blockIdx.x, round = 0; item < schedule.items(); item += gridDim.x, ++round) {
    const Work work = schedule.at(item);
    if constexpr (S::kTurns) {
      if (round % 2 != consumer) {
        mainloop.skip(work.k_tiles);
        continue;
      }
      barriers.wait_for_turn(round);
    }
    const Position at{params.product.batch.index(work.matrix), work.row + part_row + warp % 4 * 16,
                      work.col, params.splits_in_cluster ? 0 : work.split};

    if constexpr (S::kHalf) {
      mainloop.multiply_halves(
          sums, work.k_tiles, kOpeningTiles,
          [&] {
            if (params.stores_halves) half_store.prepare(at);
          },
          [&] {
            if (S::kTurns) barriers.pass_turn(round);
          });
    } else if constexpr (S::kPieces) {
      mainloop.multiply_pieces(sums, work.k_tiles);
    } else {
      mainloop.multiply_limbs(sums, work.k_tiles);
    }

    if constexpr (S::kSplitsInCluster) {
      const bool has_rows = at.row < params.product.output.m;
      if (params.splits_in_cluster &&
          !sum_over_cluster<S>(sums, shared, warp, work.split, schedule.splits(), has_rows))
        return;
    }
    if constexpr (S::kHalf) {
      if (S::kGated || params.stores_halves) {
        half_store.finish(sums, at);
        continue;
      }
    }
    if constexpr (!S::kGated) store_by_strips<S>(sums, params, staging, at);
  }
  if constexpr (S::kHalf) half_store.drain();
}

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
    produce<S>(params, Ring(barriers.shared, params), warp - S::kConsumerWarps);
    __syncwarp();
    if (params.splits_in_cluster) meet_cluster();  // That of sum_over_cluster counts every thread.
  } else {
    if (elect_one()) barriers.init<S>(warp, params.paired);
    Barriers::wait_until_ready(params.paired);
    if constexpr (S::kMovesRegisters) raise_register_limit<kConsumerRegisters>();
    consume<S>(params, barriers, shared, warp);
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
