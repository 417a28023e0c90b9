#include "kernels/wmma/wmma.h"

#include "device/dependent_launch.cuh"
#include "kernels/wmma/swizzled/swizzled.h"
#include "kernels/wmma/tile_loader.cuh"
#include "kernels/wmma/warp_tile.cuh"
#include "plan/schedule/occupancy.h"

namespace tcmm::wmma {

/// Compute capability 7.5 has no bf16 tensor-core instruction, and the planner never sends bf16 to
/// code built for it.
#if __CUDA_ARCH__ >= 800
constexpr int kVariantBits = 3;
#else
constexpr int kVariantBits = 2;
#endif

/// Tile i is multiplied while tile i + kStages - 1 loads into the stage that tile i - 1 has left.
template <int kConfig>
struct Block {
  using Accumulators = WarpTile<kConfig>;
  using Stage = typename Accumulators::Stage;
  static constexpr Tile kTile = kConfigs[kConfig].tile;
  static constexpr bool kUnaligned = kConfigs[kConfig].load == Load::Realigning;

  Stage* stages;
  TileLoader<kTile.m, kTile.k, kThreads<kConfig>, kUnaligned> a;
  TileLoader<kTile.n, kTile.k, kThreads<kConfig>, kUnaligned> b;
  Accumulators accum;

  TCMM_DEVICE Stage* after(Stage* stage) const {
    return stage + 1 == stages + kStages ? stages : stage + 1;
  }

  /// For edge tiles and unaligned operands. Their loads take so much code that all variants share
  /// one loop.
  TCMM_DEVICE void run_any(int variant, int k_tiles) {
    Stage* loading = stages;
#pragma unroll 1
    for (int i = 1 - kStages; i < k_tiles; ++i, loading = after(loading)) {
      const bool more = i + kStages - 1 < k_tiles;
      if (i >= 0) {
        wait_for_async_copies<kStages - 2>();
        __syncthreads();
      }
      if (more) {
        a.fetch(loading->a);
        b.fetch(loading->b);
      }
      commit_async_copies();
      if (i >= 0) {
        visit_bits<kVariantBits>(variant, [&](auto fixed) {
#pragma unroll
          for (int k = 0; k < kTile.k; k += 16) {
            typename Accumulators::template Fragments<fixed> fragments;
            accum.read(fragments, *after(loading), k);
            accum.multiply(fragments);
          }
        });
      }
      if (more) {
        a.deposit(loading->a);
        b.deposit(loading->b);
      }
    }
  }

  /// For large tiles that lie wholly inside the matrices. Each variant gets its own loop, which
  /// interleaves the multiplications with reading the next fragments and loading part of a later
  /// tile.
  template <int kVariant>
  TCMM_DEVICE void run_whole(int k_tiles) {
    using Fragments = typename Accumulators::template Fragments<kVariant>;
    constexpr int kSteps = kTile.k / 16;
    Stage* loading = stages;
    int to_load = k_tiles;
    const auto load_share = [&](int share, int shares) {
      a.template fetch_whole<Fragments::kKMajorA>(loading->a, share, shares, to_load > 0);
      b.template fetch_whole<Fragments::kKMajorB>(loading->b, share, shares, to_load > 0);
      if (share + 1 < shares) return;
      commit_async_copies();
      --to_load;
      loading = after(loading);
    };
#pragma unroll 1
    for (int i = 1; i < kStages; ++i) load_share(0, 1);
    wait_for_async_copies<kStages - 2>();
    __syncthreads();

    Stage* current = stages;
    Fragments fragments[2];
    accum.read(fragments[0], *current, 0);
#pragma unroll 1
    while (to_load > 1 - kStages) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (step + 1 == kSteps) {
          wait_for_async_copies<kStages - 2>();
          __syncthreads();
          current = after(current);
        }
        accum.read(fragments[(step + 1) % 2], *current, (step + 1) % kSteps * 16);
        if (step + 1 < kSteps) load_share(step, kSteps - 1);
        accum.multiply(fragments[step % 2]);
      }
    }
  }
};

template <int kConfig>
__global__ __launch_bounds__(kThreads<kConfig>, kConfigs[kConfig].blocks_per_sm) void kernel(
    const __grid_constant__ Gemm gemm) {
  constexpr Tile kTile = kConfigs[kConfig].tile;
  extern __shared__ __align__(128) char shared[];
  const Work work = gemm.schedule.at(blockIdx.x);
  const BatchIndex batch = gemm.batch.index(work.matrix);
  const int k = work.k_begin * kTile.k;
  const int k_count = min(gemm.k - k, work.k_tiles * kTile.k);
  const int variant = variant_of(gemm);
  Block<kConfig> block{reinterpret_cast<typename Block<kConfig>::Stage*>(shared),
                       {gemm.a, batch, work.row, k, k_count},
                       {gemm.b, batch, work.col, k, k_count}};

  wait_for_previous_kernel();
  let_next_kernel_start();
  if (Block<kConfig>::kUnaligned || k_count % kTile.k != 0 || gemm.a.rows - work.row < kTile.m ||
      gemm.b.rows - work.col < kTile.n) {
    block.run_any(variant, work.k_tiles);
  } else if constexpr (!Block<kConfig>::kUnaligned) {
    visit_bits<kVariantBits>(variant,
                             [&](auto fixed) { block.template run_whole<fixed>(work.k_tiles); });
  }
  __syncthreads();
  block.accum.store(gemm.output, {batch, work.row, work.col, work.split}, shared);
}

template <int kConfig>
__global__
__launch_bounds__(kThreads<kConfig>, kConfigs[kConfig].blocks_per_sm) void grouped_kernel(
    const __grid_constant__ GroupedGemm params) {
  extern __shared__ __align__(128) char shared[];
  const Gemm& gemm = params.gemm;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const GroupedWork work = params.groups.at(blockIdx.x);
  if (!work.present()) return;
  Block<kConfig> block{reinterpret_cast<typename Block<kConfig>::Stage*>(shared),
                       {gemm.a, work.batch(), work.row, work.k, work.k_count},
                       {gemm.b, work.batch(), work.col, work.k, work.k_count}};
  block.run_any(variant_of(gemm), work.k_count == 0 ? 0 : work.k_tiles);
  __syncthreads();
  block.accum.store(gemm.output, {work.batch(), work.row, work.col}, shared);
}

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  if (is_swizzled(choice.config())) return swizzled::launch(pass, steps, queue);
  const Gemm& gemm = steps.gemm;
  visit_config<is_padded>(choice.config_index, [&](auto fixed) {
    const Grid grid{gemm.stream.items(), kThreads<fixed>,
                    limit_occupancy(shared_bytes(choice.config()), choice, queue.gpu)};
    if constexpr (kConfigs[fixed].grouped) {
      tcmm::launch(grouped_kernel<fixed>, grid, {gemm, steps.groups}, queue);
    } else {
      tcmm::launch(kernel<fixed>, grid, gemm, queue);
    }
  });
}

}  // namespace tcmm::wmma
