// A counting sort in one launch. Each block reads every index, from L2, and places the slots of its
// own few experts, so no block waits for another.
#include "device/dependent_launch.cuh"
#include "device/scan.cuh"
#include "kernels/routing/routing.h"

// A negative index trips an assertion in every build.
#undef NDEBUG
#include <cassert>

namespace tcmm::routing {

constexpr int kMostWarps = 32;
constexpr int kLoadsInFlight = 8;
constexpr int kSlotsPerRound = kLoadsInFlight * kWarpSize;

/// Calls `visit(slot, bucket)`, in order, for the warp's run of slots. A skipped slot's bucket is
/// the one after the last expert's, and a lane that has no slot gets a later one.
template <class Visitor>
TCMM_DEVICE void for_each_slot(const Sort& sort, Visitor visit) {
  const int warps = static_cast<int>(blockDim.x) / kWarpSize;
  const int per_warp = static_cast<int>(round_up(ceil_div(sort.slots, warps), kWarpSize));
  const int begin = warp_index() * per_warp;
  const int end = min(begin + per_warp, sort.slots);
  for (int first = begin; first < end; first += kSlotsPerRound) {
    int64_t indices[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int slot = first + i * kWarpSize + lane_index();
      indices[i] = slot < end ? sort.index[slot] : 0;
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int slot = first + i * kWarpSize + lane_index();
      const int bucket = indices[i] < 0 ? -1 : min(indices[i], int64_t{sort.experts});
      visit(slot, slot < end ? bucket : INT32_MAX);
    }
  }
}

__global__ __launch_bounds__(kMostWarps* kWarpSize) void sort_slots(
    const __grid_constant__ Sort sort) {
  // For each warp and each of the block's buckets: first its count, and then its next row.
  __shared__ int places[kMostWarps][kWarpSize];
  __shared__ int earlier[kMostWarps];  // The warp's slots in the buckets of earlier blocks
  const int warps = static_cast<int>(blockDim.x) / kWarpSize;
  const int lane = lane_index();
  const int buckets = static_cast<int>(ceil_div(sort.experts + 1, static_cast<int>(gridDim.x)));
  const int first_bucket = static_cast<int>(blockIdx.x) * buckets;
  const auto is_mine = [&](int bucket) {
    return bucket >= first_bucket && bucket < first_bucket + buckets;
  };
  const int own_warp = warp_index();
  int* mine = places[own_warp];
  mine[lane] = 0;
  __syncwarp();
  let_next_kernel_start();
  wait_for_previous_kernel();

  int before = 0;
  bool has_negative = false;
  for_each_slot(sort, [&](int /*slot*/, int bucket) {
    has_negative |= bucket < 0;
    before += bucket < first_bucket ? 1 : 0;
    if (is_mine(bucket)) atomicAdd(&mine[bucket - first_bucket], 1);
  });
  before = scan_over_lanes(before);
  if (lane == kWarpSize - 1) earlier[own_warp] = before;
  if (__syncthreads_or(has_negative)) {
    assert((threadIdx.x > 0 || blockIdx.x > 0) && "tcmm: an expert's index is negative");
    return;
  }

  if (threadIdx.x < kWarpSize) {
    int size = 0;
    int row = 0;
    for (int warp = 0; warp < warps; ++warp) {
      size += places[warp][lane];
      row += earlier[warp];
    }
    row += scan_over_lanes(size) - size;
    for (int warp = 0; warp < warps; ++warp) row += cuda::std::exchange(places[warp][lane], row);
    if (lane < buckets && first_bucket + lane < sort.experts) sort.ends[first_bucket + lane] = row;
  }
  __syncthreads();

  for_each_slot(sort, [&](int slot, int bucket) {
    const unsigned takers = __ballot_sync(kAllLanes, is_mine(bucket));
    if (is_mine(bucket)) {
      const unsigned alike = __match_any_sync(takers, bucket);
      const int row = mine[bucket - first_bucket] + __popc(alike & ((1U << lane) - 1));
      sort.rows[slot] = bucket < sort.experts ? row : ~row;
      __syncwarp(takers);
      if (alike >> lane == 1) mine[bucket - first_bucket] = row + 1;
    }
    __syncwarp();
  });
}

void launch(const Sort& sort, const Queue& queue) {
  const int64_t warps = std::clamp<int64_t>(ceil_div(sort.slots, kSlotsPerRound), 1, kMostWarps);
  const int blocks = std::max(queue.gpu.sm_count, ceil_div(sort.experts + 1, kWarpSize));
  tcmm::launch(sort_slots, {blocks, static_cast<int>(warps) * kWarpSize}, sort, queue);
}

}  // namespace tcmm::routing
