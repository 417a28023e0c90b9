#include "kernels/wgmma/kernel.cuh"
#include "kernels/wgmma/math/fp8.cuh"

template void tcmm::wgmma::launch_shard<3>(int, const Params&, const Grid&, const Queue&);
