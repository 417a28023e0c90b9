#include "kernels/tiled/tiled.h"

#include "device/dependent_launch.cuh"
#include "kernels/tiled/thread_tile.cuh"
#include "kernels/variant.h"

namespace tcmm::tiled {

template <int kRow>
__global__ __launch_bounds__(kConfigs[kRow].parts(), kConfigs[kRow].blocks_per_sm) void kernel(
    const __grid_constant__ Product product) {
  constexpr Tile kTile = kConfigs[kRow].tile;
  constexpr int kThreads = kConfigs[kRow].parts();
  using Sum = SumOf<kConfigs[kRow].arithmetic>;
  using Sums = ThreadTile<Sum, kRow>;
  extern __shared__ __align__(128) char shared[];
  auto* current = reinterpret_cast<typename Sums::Stage*>(shared);
  auto* next = current + 1;

  // With the other orders compiled in, ptxas schedules the main loop up to 5% slower.
  const Work work = product.schedule.at</*kPlain=*/true>(blockIdx.x);
  const BatchIndex batch = product.batch.index(work.matrix);
  const int k_begin = work.k_begin * kTile.k;
  TileLoader<Sum, kTile.m, kTile.k, kThreads> a(product.a, batch, work.row, k_begin);
  TileLoader<Sum, kTile.n, kTile.k, kThreads> b(product.b, batch, work.col, k_begin);
  Sums sums;

  // Multiplies the current stage, and moves the next tile from registers to the other. The tile
  // after that is fetched before the barrier, or the compiler would put off the loads until too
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
      sums.read(*current, (k + 1) % kTile.k);
      sums.multiply(k);
    }
  };

  // What is left of this block's range of K, from the next tile to fetch.
  int k_left = min(product.k - k_begin, work.k_tiles * kTile.k);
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
  sums.read(*current, 0);

  if (a.has_whole_quads(product.a, work.row) && b.has_whole_quads(product.b, work.col)) {
    visit_bits<2>(variant_of(product), [&]<int kBits>(std::integral_constant<int, kBits>) {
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
  sums.store(product.output, {batch, work.row, work.col, work.split}, shared);
}

void launch(const Choice& choice, const Product& product, const Queue& queue) {
  const Config& config = choice.config();
  const Grid grid{product.schedule.items(), config.parts(),
                  at_most_per_sm(shared_bytes(config), choice, queue.gpu)};
  visit_row<in_family<Family::Tiled>>(
      choice.row, [&](auto row) { tcmm::launch(kernel<row>, grid, product, queue); });
}

}  // namespace tcmm::tiled
