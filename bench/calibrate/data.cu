#include "data.h"

#include <cuda_fp8.h>

#include "device/numeric.cuh"

namespace tcmm::calibrate {
namespace {

constexpr int kBlocks = 1024;
constexpr int kThreads = 256;

/// Calls `visit(T{}, i)` for this thread's elements; integers are taken as bytes.
template <class Visitor>
__device__ void for_each_element(Dtype dtype, int64_t bytes, Visitor visit) {
  const auto loop = [&]<class T>(T) {
    for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < bytes / sizeof(T);
         i += kBlocks * kThreads)
      visit(T{}, i);
  };
  if (is_integer(dtype)) return loop(uint8_t{});
  if (dtype == Dtype::Code8) return loop(__nv_fp8_e4m3{});
  if (dtype == Dtype::F64) return loop(double{});
  visit_element_type<float>(dtype, loop);
}

__global__ void fill_kernel(void* data, Dtype dtype, int64_t bytes) {
  for_each_element(dtype, bytes, [&]<class T>(T, int64_t i) {
    uint64_t bits = i + 1;
    for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15;
    const float radius = sqrtf(-2 * logf(((bits >> 40) + 1) * 0x1p-24f));
    const float normal = radius * cospif((bits >> 16 & 0xffffff) * 0x1p-23f);
    static_cast<T*>(data)[i] = std::is_integral_v<T>
                                   ? static_cast<T>(static_cast<float>(bits >> 56))
                                   : static_cast<T>(normal);
  });
}

__global__ void compare_kernel(const void* first, const void* second, Dtype dtype, int64_t bytes,
                               float tolerance, int* differs) {
  for_each_element(dtype, bytes, [&]<class T>(T, int64_t i) {
    const auto x = static_cast<float>(static_cast<const T*>(first)[i]);
    const auto y = static_cast<float>(static_cast<const T*>(second)[i]);
    if (!(fabsf(x - y) <= (std::is_integral_v<T> ? 0 : tolerance + 0.02f * fabsf(x)))) *differs = 1;
  });
}

}  // namespace

void fill_randomly(void* data, Dtype dtype, int64_t bytes, cudaStream_t stream) {
  fill_kernel<<<kBlocks, kThreads, 0, stream>>>(data, dtype, bytes);
}

void compare(const void* first, const void* second, Dtype dtype, int64_t bytes, float tolerance,
             int* differs, cudaStream_t stream) {
  compare_kernel<<<kBlocks, kThreads, 0, stream>>>(first, second, dtype, bytes, tolerance, differs);
}

}  // namespace tcmm::calibrate
