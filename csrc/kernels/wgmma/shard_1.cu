#include "kernels/wgmma/kernel.cuh"

template tcmm::wgmma::Kernel tcmm::wgmma::kernel_of_shard<1>(int, int);
