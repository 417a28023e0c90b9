#pragma once

// Every part that a dense configuration can name, but for those that only one shard includes.
#include "kernels/wgmma/load/realigning.cuh"
#include "kernels/wgmma/load/tma.cuh"
#include "kernels/wgmma/math/half.cuh"
#include "kernels/wgmma/math/limbs.cuh"
#include "kernels/wgmma/math/pieces.cuh"
#include "kernels/wgmma/math/tf32.cuh"
#include "kernels/wgmma/schedule/cooperative.cuh"
#include "kernels/wgmma/schedule/ping_pong.cuh"
#include "kernels/wgmma/store/activating.cuh"
#include "kernels/wgmma/store/exponential.cuh"
#include "kernels/wgmma/store/gating.cuh"
#include "kernels/wgmma/store/general.cuh"
#include "kernels/wgmma/store/linear.cuh"
#include "kernels/wgmma/store/sloping.cuh"
#include "kernels/wgmma/store/transposing.cuh"
