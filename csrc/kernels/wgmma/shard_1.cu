#include "kernels/wgmma/kernel.cuh"

template void tcmm::wgmma::launch_shard<1>(int, const Params&, const Grid&, const Queue&);
