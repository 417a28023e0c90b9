#include "runtime/probe.h"

#include <map>
#include <mutex>

#include "kernels/launch.h"
#include "kernels/probe.h"

namespace tcmm {

const Gpu& probe_gpu(int device) {
  struct Card {
    cudaDeviceProp properties{};  // Holds the name.
    Gpu gpu;
  };
  static std::mutex mutex;
  static std::map<int, Card> cards;

  const std::scoped_lock lock(mutex);
  auto& [properties, gpu] = cards[device];
  if (gpu.capability != 0) return gpu;
  check_cuda(cudaGetDeviceProperties(&properties, device), "reading the GPU's properties");
  const int capability = 10 * properties.major + properties.minor;
  gpu = {.name = properties.name,
         .capability = capability,
         .sm_count = properties.multiProcessorCount,
         .shared_bytes_per_block = static_cast<int>(properties.sharedMemPerBlockOptin),
         .l2_bytes = properties.l2CacheSize,
         .code_capability = portable_code_capability(),
         .has_hopper_code = TCMM_HOPPER != 0 && capability == 90};
  return gpu;
}

}  // namespace tcmm
