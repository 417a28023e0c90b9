#include "kernels/probe.h"

#include "kernels/launch.h"

namespace tcmm {

__global__ void probe() {}

int portable_code_capability() {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, probe);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    cudaGetLastError();
    return 0;
  }
  check_cuda(status, "loading the kernels");
  return attributes.ptxVersion;
}

}  // namespace tcmm
