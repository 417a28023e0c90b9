#include "kernels/launch.h"

#include <array>
#include <set>
#include <utility>

#include "core/error.h"

namespace tcmm {
namespace {

constexpr int kDefaultSharedBytes = 48 << 10;

/// The limit belongs to a kernel on one device, and setting it costs as much as a launch.
void allow_large_shared_memory(const void* kernel) {
  thread_local std::set<std::pair<const void*, int>> allowed;
  int device = 0;
  check_cuda(cudaGetDevice(&device), "finding the current device");
  if (allowed.contains({kernel, device})) return;
  int limit = 0;
  check_cuda(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
             "reading the shared-memory limit");
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
             "raising a kernel's shared-memory limit");
  allowed.emplace(kernel, device);
}

}  // namespace

void check_cuda(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, or the next library to check would report it as its own.
  fail(action, " failed: ", cudaGetErrorString(status));
}

void launch_kernel(const void* kernel, const Grid& grid, const void* argument, const Queue& queue) {
  if (grid.shared_bytes > kDefaultSharedBytes) allow_large_shared_memory(kernel);

  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  // Code built for an older GPU lacks griddepcontrol.wait. Under a carve-out, early blocks would
  // sit waiting on the SMs that must stay free.
  if (grid.may_start_early && queue.gpu.code_capability >= 90 && !queue.gpu.has_carveout) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster_size > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(grid.cluster_size), 1, 1};
  }
  const cudaLaunchConfig_t config{.gridDim = dim3(static_cast<unsigned>(grid.blocks)),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                                  .stream = queue.stream,
                                  .attrs = attributes.data(),
                                  .numAttrs = count};
  void* arguments = const_cast<void*>(argument);
  const cudaError_t status = cudaLaunchKernelExC(&config, kernel, &arguments);
  if (status == cudaErrorInvalidClusterSize) {
    cudaGetLastError();
    throw ClusterTooLarge(grid.cluster_size);
  }
  check_cuda(status, "launching a kernel");
}

}  // namespace tcmm
