#include "kernels/expand/expand.h"

#include "device/chunk.cuh"
#include "device/decode.cuh"
#include "device/dependent_launch.cuh"

namespace tcmm::expand {

constexpr int kThreads = PackedWeight::kThreads;
constexpr int kRows = PackedWeight::kSide;
constexpr int kColumns = 64;  ///< Of a block

/// Rows of pairs. The padding spreads them over the banks.
using Tile = uint32_t[kRows][kColumns / 2 + 4];

template <WeightFormat kFormat, bool kBfloat>
TCMM_DEVICE void decode_tile(const PackedWeight& weight, int64_t band, int first_k, Tile& tile) {
  using Codes = Decoder<kFormat, kBfloat>;
  using Words = Run<uint32_t, 4>;
  constexpr int kStepsPerSlab = 4 / Codes::kWordsPerStep;
  const auto* slabs = reinterpret_cast<const Words*>(
      static_cast<const char*>(weight.codes) + weight.code_bytes(band * weight.padded_k + first_k));
  const int row = threadIdx.x / 4 * 2;
#pragma unroll
  for (int step = 0; step < kColumns / 16; ++step) {
    const Words words = slabs[step / kStepsPerSlab * kThreads + threadIdx.x];
    const uint2 group = static_cast<const uint2*>(
        weight.scales)[weight.scale_of(band * kRows + row, first_k + 16 * step) / 4];
    uint32_t fragment[4];
    Codes(group.x, group.y)
        .decode(&words.values[step % kStepsPerSlab * Codes::kWordsPerStep], fragment);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      tile[row + i % 2][8 * step + i / 2 * 4 + threadIdx.x % 4] = fragment[i];
  }
}

__global__ __launch_bounds__(kThreads) void kernel(const __grid_constant__ Weight weight) {
  __shared__ __align__(kChunkBytes) Tile tile;
  const PackedWeight& packed = weight.packed;
  const int across = packed.padded_k / kColumns;
  const int64_t band = blockIdx.x / across;
  const int first_k = blockIdx.x % across * kColumns;
  wait_for_previous_kernel();
  visit_weight_format(packed.format, weight.dtype == Dtype::BF16, [&](auto format, auto bfloat) {
    decode_tile<format, bfloat>(packed, band, first_k, tile);
  });
  __syncthreads();

  constexpr int kChunks = kColumns * 2 / kChunkBytes;
  const int chunk = threadIdx.x % kChunks;
#pragma unroll
  for (int row = threadIdx.x / kChunks; row < kRows; row += kThreads / kChunks) {
    auto* line =
        static_cast<uint16_t*>(weight.out) + (band * kRows + row) * packed.padded_k + first_k;
    reinterpret_cast<uint4*>(line)[chunk] = reinterpret_cast<const uint4*>(tile[row])[chunk];
  }
}

void launch(const Weight& weight, const Queue& queue) {
  const int64_t blocks = weight.bands * (weight.packed.padded_k / kColumns);
  if (blocks > 0) tcmm::launch(kernel, {blocks, kThreads}, weight, queue);
}

}  // namespace tcmm::expand
