#include "kernels/wgmma/kernel.cuh"
#include "kernels/wgmma/math/fp8.cuh"

template tcmm::wgmma::Kernel tcmm::wgmma::kernel_of_shard<3>(int, int);
