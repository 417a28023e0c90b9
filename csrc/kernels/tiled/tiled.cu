#include "kernels/tiled/tiled.h"

#include "device/dependent_launch.cuh"
#include "kernels/tiled/async/async.h"
#include "kernels/tiled/thread_tile.cuh"
#include "kernels/variant.h"
#include "plan/schedule/occupancy.h"

namespace tcmm::tiled {

template <int kConfig>
__global__ __launch_bounds__(
    kConfigs[kConfig].subtiles(),
    kConfigs[kConfig].blocks_per_sm) void kernel(const __grid_constant__ Gemm gemm) {
  constexpr Tile kTile = kConfigs[kConfig].tile;
  constexpr int kThreads = kConfigs[kConfig].subtiles();
  using Accum = AccumOf<kConfigs[kConfig].math>;
  using Accumulators = ThreadTile<Accum, kConfig>;
  extern __shared__ __align__(128) char shared[];
  auto* current = reinterpret_cast<typename Accumulators::Stage*>(shared);
  auto* next = current + 1;

  // With the other rasters compiled in, ptxas schedules the main loop up to 5% slower.
  const Work work = gemm.schedule.at</*kPlain=*/true>(blockIdx.x);
  const BatchIndex batch = gemm.batch.index(work.matrix);
  const int k_begin = work.k_begin * kTile.k;
  TileLoader<Accum, kTile.m, kTile.k, kThreads> a(gemm.a, batch, work.row, k_begin);
  TileLoader<Accum, kTile.n, kTile.k, kThreads> b(gemm.b, batch, work.col, k_begin);
  Accumulators accum;

  // Multiplies the current stage, and moves the next tile from registers into the other stage. The
  // tile after that is fetched before the barrier; otherwise the compiler would issue its loads too
  // late.
  const auto step = [&](auto fetch, auto deposit) {
#pragma unroll
    for (int k = 0; k < kTile.k; ++k) {
      if (k + 1 == kTile.k) {
        deposit();
        fetch();
        __syncthreads();
        cuda::std::swap(current, next);
      }
      accum.read(*current, (k + 1) % kTile.k);
      accum.multiply(k);
    }
  };

  // What is left of this block's range of K, from the next tile to fetch.
  int k_left = min(gemm.k - k_begin, work.k_tiles * kTile.k);
  const auto fetch_elements = [&] {
    if (k_left > 0) {
      a.fetch_elements(k_left);
      b.fetch_elements(k_left);
    }
    k_left -= kTile.k;
  };

  wait_for_previous_kernel();
  let_next_kernel_start();
  fetch_elements();
  a.deposit(current->a);
  b.deposit(current->b);
  fetch_elements();
  __syncthreads();
  accum.read(*current, 0);

  if (a.has_whole_quads(gemm.a, work.row) && b.has_whole_quads(gemm.b, work.col)) {
    visit_bits<2>(variant_of(gemm), [&]<int kBits>(std::integral_constant<int, kBits>) {
      constexpr bool kKMajorA = Variant<kBits>::kKMajorA;
      constexpr bool kKMajorB = Variant<kBits>::kKMajorB;
#pragma unroll 1
      for (; k_left >= kTile.k; k_left -= kTile.k) {
        step(
            [&] {
              a.template fetch_whole<kKMajorA>();
              b.template fetch_whole<kKMajorB>();
            },
            [&] {
              a.template deposit<kKMajorA>(next->a);
              b.template deposit<kKMajorB>(next->b);
            });
      }
    });
  }
#pragma unroll 1
  while (k_left > -2 * kTile.k) {
    step(fetch_elements, [&] {
      a.deposit(next->a);
      b.deposit(next->b);
    });
  }
  __syncthreads();
  accum.store(gemm.output, {batch, work.row, work.col, work.split}, shared);
}

void launch(const Pass& pass, const Steps& steps, const Queue& queue) {
  const Choice& choice = pass.choice;
  const Gemm& gemm = steps.gemm;
  const Config& config = choice.config();
  if (is_async(config)) return async::launch(pass, steps, queue);
  const Grid grid{gemm.schedule.items(), config.subtiles(),
                  limit_occupancy(shared_bytes(config), choice, queue.gpu)};
  visit_config<loads_through_registers>(
      choice.config_index, [&](auto fixed) { tcmm::launch(kernel<fixed>, grid, gemm, queue); });
}

}  // namespace tcmm::tiled
