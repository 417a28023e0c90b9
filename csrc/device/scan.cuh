#pragma once

#include "device/numeric.cuh"

namespace tcmm {

/// The sum of the values of this lane and of all lanes before it.
TCMM_DEVICE int scan_over_lanes(int value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int before = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_index() >= distance) value += before;
  }
  return value;
}

}  // namespace tcmm
