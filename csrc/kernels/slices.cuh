#pragma once

#include "device/numeric.cuh"

// For kernels whose threads each sum one slice of an element's terms.
namespace tcmm {

template <class Accum>
TCMM_DEVICE Accum from_other_lane(Accum value, int mask) {
  if constexpr (std::is_arithmetic_v<Accum>) {
    return __shfl_xor_sync(kAllLanes, value, mask);
  } else {
    return {from_other_lane(value.real(), mask), from_other_lane(value.imag(), mask)};
  }
}

/// Adds the accumulators of the threads that are `stride` apart, first within warps and then across
/// them, into the thread of slice 0. `slices` and `stride` are powers of two. All `kThreads` of the
/// block must call it.
template <int kThreads, class Accum, int kRows>
TCMM_DEVICE void join_slices(Accum (&accum)[kRows], int slice, int slices, int stride) {
  __shared__ Accum partials[kRows][kThreads];
  const int span = slices * stride;
#pragma unroll 1
  for (; stride < min(span, kWarpSize); stride *= 2) {
#pragma unroll
    for (Accum& sum : accum) sum += from_other_lane(sum, stride);
  }
  if (stride == span) return;
#pragma unroll
  for (int row = 0; row < kRows; ++row) partials[row][threadIdx.x] = accum[row];
  __syncthreads();
  if (slice != 0) return;
#pragma unroll
  for (int i = 1; i < kThreads / kWarpSize; ++i) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (i * stride < span) accum[row] += partials[row][threadIdx.x + i * stride];
    }
  }
}

}  // namespace tcmm
