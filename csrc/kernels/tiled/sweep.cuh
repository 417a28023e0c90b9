#pragma once

#include "kernels/tiled/thread_tile.cuh"
#include "kernels/variant.h"

namespace tcmm::tiled {

/// Adds a tile's product over `k_left` steps of K from `k_begin` to `accum`, in the order of K.
/// `ready()` runs before the first access to memory. All threads have left `shared` on return.
template <class Accum, int kConfig, class Ready>
TCMM_DEVICE void sweep(ThreadTile<Accum, kConfig>& accum, const Gemm& gemm, const Position& at,
                       int k_begin, int k_left, char* shared, Ready ready) {
  constexpr Tile kTile = kConfigs[kConfig].tile;
  constexpr int kThreads = kConfigs[kConfig].subtiles();
  auto* current = reinterpret_cast<typename ThreadTile<Accum, kConfig>::Stage*>(shared);
  auto* next = current + 1;
  TileLoader<Accum, kTile.m, kTile.k, kThreads> a(gemm.a, at.batch, at.row, k_begin);
  TileLoader<Accum, kTile.n, kTile.k, kThreads> b(gemm.b, at.batch, at.col, k_begin);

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

  // `k_left` counts from the next tile to fetch.
  const auto fetch_elements = [&] {
    if (k_left > 0) {
      a.fetch_elements(k_left);
      b.fetch_elements(k_left);
    }
    k_left -= kTile.k;
  };

  ready();
  fetch_elements();
  a.deposit(current->a);
  b.deposit(current->b);
  fetch_elements();
  __syncthreads();
  accum.read(*current, 0);

  if (a.has_whole_quads(gemm.a, at.row) && b.has_whole_quads(gemm.b, at.col)) {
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
}

}  // namespace tcmm::tiled
