#include "kernels/to_fp8/to_fp8.h"

#include <algorithm>

#include "core/divisor.h"
#include "device/dependent_launch.cuh"
#include "kernels/cache_policy.h"
#include "kernels/to_fp8/tile.cuh"

namespace tcmm::to_fp8 {

/// An operand is cut into squares of one span a side, numbered along its lines first. If it is cast
/// both ways, all the blocks of a square run together, so the second way reads it from L2.
struct Job {
  Cast casts[2];
  Divisor strips;  ///< A square's blocks for each way
  Divisor ways;
  Divisor along;
  Divisor across;
  uint64_t cache_policy = 0;
  uint32_t end = 0;  ///< Of its blocks in the grid
};

struct Params {
  Job jobs[Casts::kMost];
};

template <bool kBfloat>
__global__ __launch_bounds__(kThreads, 2) void kernel(const __grid_constant__ Params params) {
#if __CUDA_ARCH__ >= 890
  __shared__ uint4 shared[kWarps * kRows / kRowsPerThread];
  // Backwards, so that the GEMM finds its first tiles in L2.
  uint32_t block = gridDim.x - 1 - blockIdx.x;
  static_assert(Casts::kMost == 3);
  const int index = block < params.jobs[0].end ? 0 : block < params.jobs[1].end ? 1 : 2;
  const Job& job = params.jobs[index];
  block -= index > 0 ? params.jobs[index - 1].end : 0;
  const auto strip = static_cast<int>(job.strips.pop_digit(block));
  const bool is_transposed = job.ways.pop_digit(block) != 0;
  const auto along = static_cast<int>(job.along.pop_digit(block));
  const auto across = static_cast<int>(job.across.pop_digit(block));
  const Cast& cast = job.casts[is_transposed];
  const bool k_is_along = job.casts[0].source.access.k_major != is_transposed;
  const int first_row = (k_is_along ? across : along) * kCastSpan + strip * kRows;
  let_next_kernel_start();
  if (first_row >= cast.source.rows) return;
  Tile<kBfloat> tile(cast, job.cache_policy, cast.batch.index(block), first_row,
                     k_is_along ? along : across);
  cast.source.access.k_major ? tile.cast_k_major() : tile.cast_mn_major(shared);
#endif
}

void launch(const Casts& casts, const Queue& queue) {
  Params params{};
  uint32_t blocks = 0;
  for (int index = 0; index < casts.count; ++index) {
    const Cast& cast = casts.of[index];
    const std::optional<Cast>& transposed = casts.transposed[index];
    const int most_rows = std::max(cast.source.rows, transposed ? cast.k : 0);
    const auto strips = static_cast<uint32_t>(ceil_div(std::min(most_rows, kCastSpan), kRows));
    const uint32_t ways = transposed ? 2 : 1;
    const auto spans = static_cast<uint32_t>(ceil_div(cast.k, kCastSpan));
    const auto down = static_cast<uint32_t>(ceil_div(cast.source.rows, kCastSpan));
    const bool k_major = cast.source.access.k_major;
    blocks += cast.batch.count() * spans * down * ways * strips;
    params.jobs[index] = {.casts = {cast, transposed.value_or(cast)},
                          .strips = Divisor(strips),
                          .ways = Divisor(ways),
                          .along = Divisor(k_major ? spans : down),
                          .across = Divisor(k_major ? down : spans),
                          // L2 should keep the codes, and not what is read only once.
                          .cache_policy = transposed ? kEvictNormally : kEvictFirst,
                          .end = blocks};
  }
  const bool bfloat = casts.of[0].source.matrix.dtype == Dtype::BF16;
  tcmm::launch(bfloat ? kernel<true> : kernel<false>, {blocks, kThreads}, params, queue);
}

}  // namespace tcmm::to_fp8
