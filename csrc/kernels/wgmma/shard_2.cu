#include "kernels/wgmma/kernel.cuh"

template void tcmm::wgmma::launch_shard<2>(int, const Params&, const Grid&, const Queue&);
