#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/gpu.h"
#include "plan/steps/steps.h"

struct cublasContext;

namespace tcmm {

/// The stream and the GPU that kernels are launched on.
struct Queue {
  cudaStream_t stream;
  const Gpu& gpu;
  cublasContext* cublas = nullptr;  ///< Bound to `stream`; only the cublas family needs it
};

/// Every family's `launch`: enqueues the GEMM of a pass, after its copies and before its reduction.
using Launch = void(const Pass& pass, const Steps& steps, const Queue& queue);

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
  int cluster_size = 1;
  bool may_start_early = true;  ///< While the previous kernel is still running
};

/// Throws a Failure that names `action` unless `status` is success.
void check_cuda(cudaError_t status, std::string_view action);

/// Launches a kernel of one argument. The kernel must call `wait_for_previous_kernel`.
void launch_kernel(const void* kernel, const Grid& grid, const void* argument, const Queue& queue);

template <class Argument>
void launch(void (*kernel)(Argument), const Grid& grid, const Argument& argument,
            const Queue& queue) {
  launch_kernel(reinterpret_cast<const void*>(kernel), grid, &argument, queue);
}

/// Calls `visit` with `index` as a compile-time constant. This instantiates `visit` for each
/// configuration that `kWanted` accepts.
template <bool (*kWanted)(const Config&), int kConfig = 0, class Visitor>
void visit_config(int index, Visitor visit) {
  if constexpr (kConfig < kConfigCount) {
    if constexpr (kWanted(kConfigs[kConfig])) {
      if (index == kConfig) return visit(std::integral_constant<int, kConfig>{});
    }
    visit_config<kWanted, kConfig + 1>(index, visit);
  }
}

}  // namespace tcmm
