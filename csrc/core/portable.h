#pragma once

// Index arithmetic is shared by the kernels and by tests that run without a GPU.
#ifdef __CUDACC__
#define TCMM_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define TCMM_HOST_DEVICE inline
#endif

namespace tcmm {

template <class T, class U>
TCMM_HOST_DEVICE constexpr auto ceil_div(T value, U divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T, class U>
TCMM_HOST_DEVICE constexpr auto round_up(T value, U multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace tcmm
