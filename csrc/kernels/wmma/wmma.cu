#include "kernels/wmma/wmma.h"

#include <mma.h>

#include "device/dependent_launch.cuh"
#include "device/epilogue.cuh"
#include "kernels/wmma/tile_loader.cuh"

namespace tcmm::wmma {

namespace api = nvcuda::wmma;

/// A warp's part of the tile, as a grid of fragments.
template <int kRow>
class WarpTile {
 public:
  static constexpr Tile kTile = kConfigs[kRow].tile;
  static constexpr Tile kPart = kConfigs[kRow].part;

  TCMM_DEVICE WarpTile()
      : row_(warp_index() % (kTile.m / kPart.m) * kPart.m),
        col_(warp_index() / (kTile.m / kPart.m) * kPart.n) {
#pragma unroll
    for (int i = 0; i < kDown * kAcross; ++i) api::fill_fragment(sums_[i / kAcross][i % kAcross], 0.0f);
  }

  template <class Half, bool kKMajorA, bool kKMajorB>
  TCMM_DEVICE void multiply(const uint16_t* a, const uint16_t* b) {
    using LayoutA = std::conditional_t<kKMajorA, api::row_major, api::col_major>;
    using LayoutB = std::conditional_t<kKMajorB, api::col_major, api::row_major>;
#pragma unroll
    for (int k = 0; k < kTile.k; k += 16) {
      api::fragment<api::matrix_a, kM, kN, 16, Half, LayoutA> left[kDown];
      api::fragment<api::matrix_b, kM, kN, 16, Half, LayoutB> right[kAcross];
#pragma unroll
      for (int i = 0; i < kDown; ++i) load<Half, kKMajorA, kTile.m>(left[i], a, row_ + i * kM, k);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) load<Half, kKMajorB, kTile.n>(right[j], b, col_ + j * kN, k);
#pragma unroll
      for (int i = 0; i < kDown * kAcross; ++i) {
        auto& sums = sums_[i / kAcross][i % kAcross];
        api::mma_sync(sums, left[i / kAcross], right[i % kAcross], sums);
      }
    }
  }

  /// `at` is the corner of the block's tile.
  TCMM_DEVICE void store(const Output& output, const Position& at, void* shared) const {
    constexpr int kWidth = std::min(kPart.n, kWarpSize);
    constexpr int kPitch = kWidth + 8;
    constexpr int kStrips = kPart.n / kWidth;
    auto& strip = static_cast<Strip<float, kM, kWidth, kPitch>*>(shared)[warp_index()];
#pragma unroll 1
    for (int index = 0; index < kDown * kStrips; ++index) {
      visit_index<kDown * kStrips>(index, [&](auto fixed) {
#pragma unroll
        for (int j = 0; j < kWidth / kN; ++j) {
          api::store_matrix_sync(&strip.values[0][j * kN],
                                 sums_[fixed / kStrips][fixed % kStrips * (kWidth / kN) + j], kPitch,
                                 api::mem_row_major);
        }
      });
      const Position corner{at.batch, at.row + row_ + index / kStrips * kM,
                            at.col + col_ + index % kStrips * kWidth, at.split};
      strip.drain(corner, [&](const Position& mine, auto& sums) { finish_column(output, mine, sums); });
    }
  }

 private:
  // 16x16x16 fragments, or 8x32x16 and 32x8x16 for narrow outputs.
  static constexpr int kM = kPart.m == 8 ? 8 : kPart.n == 8 ? 32 : 16;
  static constexpr int kN = 256 / kM;
  static constexpr int kDown = kPart.m / kM;
  static constexpr int kAcross = kPart.n / kN;

  template <class Half, bool kKMajor, int kRows, class Fragment>
  static TCMM_DEVICE void load(Fragment& fragment, const uint16_t* tile, int row, int k) {
    constexpr int kPitch = (kKMajor ? kTile.k : kRows) + kPadding;
    const int offset = kKMajor ? row * kPitch + k : k * kPitch + row;
    api::load_matrix_sync(fragment, reinterpret_cast<const Half*>(tile + offset), kPitch);
  }

  int row_;
  int col_;
  api::fragment<api::accumulator, kM, kN, 16, float> sums_[kDown][kAcross];
};

/// The planner never sends bf16 to code for 7.5, which has no instruction for it.
#if __CUDA_ARCH__ >= 800
constexpr int kVariantBits = 3;
#else
constexpr int kVariantBits = 2;
#endif

template <int kRow>
constexpr int kThreads = kConfigs[kRow].parts() * kWarpSize;

template <int kRow>
__global__ __launch_bounds__(kThreads<kRow>, kConfigs[kRow].blocks_per_sm) void kernel(
    const __grid_constant__ Product product) {
  constexpr Tile kTile = kConfigs[kRow].tile;
  constexpr bool kUnaligned = kConfigs[kRow].has(kReadsUnaligned);
  struct Stage {
    uint16_t a[tile_elements(kTile.m, kTile.k)];
    uint16_t b[tile_elements(kTile.n, kTile.k)];
  };
  extern __shared__ __align__(128) char shared[];
  Stage* stages = reinterpret_cast<Stage*>(shared);

  const Work work = product.schedule.at(blockIdx.x);
  const BatchIndex batch = product.batch.index(work.matrix);
  const int k = work.k_begin * kTile.k;
  TileLoader<kTile.m, kTile.k, kThreads<kRow>, kUnaligned> a(product.a, batch, work.row, k, product.k);
  TileLoader<kTile.n, kTile.k, kThreads<kRow>, kUnaligned> b(product.b, batch, work.col, k, product.k);
  const int variant = (product.a.matrix.dtype == Dtype::BF16 ? 4 : 0) +
                      (product.a.access.k_major ? 2 : 0) + (product.b.access.k_major ? 1 : 0);
  WarpTile<kRow> sums;

  wait_for_previous_kernel();
  // Tile i is multiplied while tile i + kStages - 1 loads into the stage that tile i - 1 has left.
  int loading = 0;
#pragma unroll 1
  for (int i = 1 - kStages; i < work.k_tiles; ++i) {
    Stage& next = stages[loading];
    loading = loading + 1 == kStages ? 0 : loading + 1;
    const bool more = i + kStages - 1 < work.k_tiles;
    if (i >= 0) {
      wait_for_async_copies<kStages - 2>();
      __syncthreads();
    }
    if (more) {
      a.fetch(next.a);
      b.fetch(next.b);
    }
    commit_async_copies();
    if (i >= 0) {
      visit_bits<kVariantBits>(variant, [&]<int kVariant>(std::integral_constant<int, kVariant>) {
        using Half = std::conditional_t<(kVariant & 4) != 0, __nv_bfloat16, __half>;
        sums.template multiply<Half, (kVariant & 2) != 0, (kVariant & 1) != 0>(stages[loading].a, stages[loading].b);
      });
    }
    if (more) {
      a.deposit(next.a);
      b.deposit(next.b);
    }
  }
  if (product.early) let_next_kernel_start();
  __syncthreads();
  sums.store(product.output, {batch, work.row, work.col, work.split}, shared);
}

void launch(const Choice& choice, const Product& product, const Queue& queue) {
  visit_row<in_family<Family::Wmma>>(choice.row, [&](auto row) {
    const Grid grid{product.schedule.items(), kThreads<row>, shared_bytes(choice.config())};
    tcmm::launch(kernel<row>, grid, product, queue);
  });
}

}  // namespace tcmm::wmma
