#include "kernels/wgmma/kernel.cuh"
#include "kernels/wgmma/math/decoding.cuh"
#include "kernels/wgmma/store/paired.cuh"

template tcmm::wgmma::Kernel tcmm::wgmma::kernel_of_shard<4>(int, int);
