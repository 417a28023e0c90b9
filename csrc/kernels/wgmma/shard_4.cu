#include "kernels/wgmma/kernel.cuh"
#include "kernels/wgmma/math/decoding.cuh"
#include "kernels/wgmma/store/paired.cuh"

template void tcmm::wgmma::launch_shard<4>(int, const Params&, const Grid&, const Queue&);
