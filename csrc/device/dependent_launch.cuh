#pragma once

#include "device/numeric.cuh"

// From compute capability 9.0 a kernel may start while the previous one is still running.
namespace tcmm {

/// Must precede every read and write of global memory.
TCMM_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Touches each cache line of a kernel argument that is needed only late, while there is time.
template <class Argument>
TCMM_DEVICE void warm_constant_cache(const Argument& argument) {
  constexpr int kLineWords = 16;
  uint32_t mixed = 0;
#pragma unroll
  for (int i = 0; i < sizeof(Argument) / 4; i += kLineWords) mixed ^= reinterpret_cast<const uint32_t*>(&argument)[i];
  // A use that the compiler cannot drop and that does no harm.
  if (mixed == 0x5eed5eed) __nanosleep(0);
}

/// The next kernel may start once every block has said this or exited.
TCMM_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace tcmm
