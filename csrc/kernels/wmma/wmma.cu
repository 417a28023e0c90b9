#include "kernels/wmma/wmma.h"

#include "device/dependent_launch.cuh"
#include "kernels/wmma/tile_loader.cuh"
#include "kernels/wmma/warp_tile.cuh"

namespace tcmm::wmma {

/// The planner never sends bf16 to code for 7.5, which has no instruction for it.
#if __CUDA_ARCH__ >= 800
constexpr int kVariantBits = 3;
#else
constexpr int kVariantBits = 2;
#endif

template <int kRow>
constexpr int kThreads = kConfigs[kRow].parts() * kWarpSize;

/// Tile i is multiplied while tile i + kStages - 1 loads into the stage that tile i - 1 has left.
template <int kRow>
struct Block {
  using Sums = WarpTile<kRow>;
  using Stage = typename Sums::Stage;
  static constexpr Tile kTile = kConfigs[kRow].tile;
  static constexpr bool kUnaligned = kConfigs[kRow].has(kReadsUnaligned);

  Stage* stages;
  TileLoader<kTile.m, kTile.k, kThreads<kRow>, kUnaligned> a;
  TileLoader<kTile.n, kTile.k, kThreads<kRow>, kUnaligned> b;
  Sums sums;

  TCMM_DEVICE Stage* after(Stage* stage) const {
    return stage + 1 == stages + kStages ? stages : stage + 1;
  }

  /// Takes edges and unaligned operands. Its loads are long, so one loop serves all variants.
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
            typename Sums::template Fragments<fixed> fragments;
            sums.read(fragments, *after(loading), k);
            sums.multiply(fragments);
          }
        });
      }
      if (more) {
        a.deposit(loading->a);
        b.deposit(loading->b);
      }
    }
  }

  /// For large tiles that meet no edge: a loop for each variant, which reads the next fragments,
  /// and a share of a later tile, between products.
  template <int kVariant>
  TCMM_DEVICE void run_whole(int k_tiles) {
    using Fragments = typename Sums::template Fragments<kVariant>;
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
    sums.read(fragments[0], *current, 0);
#pragma unroll 1
    while (to_load > 1 - kStages) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (step + 1 == kSteps) {
          wait_for_async_copies<kStages - 2>();
          __syncthreads();
          current = after(current);
        }
        sums.read(fragments[(step + 1) % 2], *current, (step + 1) % kSteps * 16);
        if (step + 1 < kSteps) load_share(step, kSteps - 1);
        sums.multiply(fragments[step % 2]);
      }
    }
  }
};

template <int kRow>
__global__ __launch_bounds__(kThreads<kRow>, kConfigs[kRow].blocks_per_sm) void kernel(
    const __grid_constant__ Product product) {
  constexpr Tile kTile = kConfigs[kRow].tile;
  extern __shared__ __align__(128) char shared[];
  const Work work = product.schedule.at(blockIdx.x);
  const BatchIndex batch = product.batch.index(work.matrix);
  const int k = work.k_begin * kTile.k;
  const int k_count = min(product.k - k, work.k_tiles * kTile.k);
  const int variant = variant_of(product);
  Block<kRow> block{reinterpret_cast<typename Block<kRow>::Stage*>(shared),
                    {product.a, batch, work.row, k, k_count},
                    {product.b, batch, work.col, k, k_count}};

  wait_for_previous_kernel();
  let_next_kernel_start();
  if (Block<kRow>::kUnaligned || k_count % kTile.k != 0 || product.a.rows - work.row < kTile.m ||
      product.b.rows - work.col < kTile.n) {
    block.run_any(variant, work.k_tiles);
  } else if constexpr (!Block<kRow>::kUnaligned) {
    visit_bits<kVariantBits>(variant,
                             [&](auto fixed) { block.template run_whole<fixed>(work.k_tiles); });
  }
  __syncthreads();
  block.sums.store(product.output, {batch, work.row, work.col, work.split}, shared);
}

void launch(const Choice& choice, const Product& product, const Queue& queue) {
  visit_row<in_family<Family::Wmma>>(choice.row, [&](auto row) {
    const Grid grid{product.schedule.items(), kThreads<row>,
                    at_most_per_sm(shared_bytes(choice.config()), choice, queue.gpu)};
    tcmm::launch(kernel<row>, grid, product, queue);
  });
}

}  // namespace tcmm::wmma
