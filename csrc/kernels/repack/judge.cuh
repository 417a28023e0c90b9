#pragma once

#include <climits>

#include "device/dependent_launch.cuh"
#include "device/pieces.cuh"
#include "plan/steps/condition.h"
#include "plan/steps/copy.h"

// Decides whether operands that were scaled and rounded to fp16 are as good as TF32. They are the
// same, except for tiny elements. Each of those is off by at most 2^-25, and multiplies at most
// 2^15. If two rows have more than K large elements between them, the excess must meet in their
// product, and TF32 rounds each such term by about 2^-12 of kLarge^2 or more. The loss must be
// under a quarter of that error.
namespace tcmm::repack {

constexpr int kJudgeThreads = 1024;

struct Judgement {
  Copy copies[2];
  Verdict* verdict;
};

/// The worst of an operand's rows, other than rows of zeros.
struct WorstRows {
  int most_tiny;
  int fewest_large;
  int out_of_range;

  TCMM_DEVICE void add(const RowRange& range) {
    if (range.largest == 0) return;
    most_tiny = max(most_tiny, range.tiny_count);
    fewest_large = min(fewest_large, static_cast<int>(range.total));
    // Within these, undoing one scale after the other cannot overflow. Inf and NaN are outside.
    out_of_range |= range.largest >= 0x1p-70f && range.largest <= 0x1p50f ? 0 : 1;
  }

  TCMM_DEVICE void join_warp() {
    for (int mask = 1; mask < kWarpSize; mask *= 2) {
      most_tiny = max(most_tiny, __shfl_xor_sync(kAllLanes, most_tiny, mask));
      fewest_large = min(fewest_large, __shfl_xor_sync(kAllLanes, fewest_large, mask));
    }
    out_of_range = __any_sync(kAllLanes, out_of_range);
  }
};

TCMM_DEVICE bool is_fp16_enough(const WorstRows& a, const WorstRows& b, int k) {
  constexpr float kLarge = Pieces<Math::ScaledFp16>::kLarge;
  const int64_t meeting = max(int64_t{a.fewest_large} + b.fewest_large - k, int64_t{0});
  const float loss = 0x1p-10f * (static_cast<float>(a.most_tiny) + b.most_tiny);
  return !a.out_of_range && !b.out_of_range &&
         loss <= 0x1p-14f * kLarge * kLarge * sqrtf(static_cast<float>(meeting));
}

__global__ __launch_bounds__(kJudgeThreads) void judge(const __grid_constant__ Judgement step) {
  __shared__ WorstRows of_warps[2][kWarpSize];
  wait_for_previous_kernel();
  let_next_kernel_start();
  WorstRows worst[2] = {{.fewest_large = INT_MAX}, {.fewest_large = INT_MAX}};
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const Copy& copy = step.copies[side];
    const int64_t rows = copy.batch.count() * copy.source.rows;
#pragma unroll 8
    for (int64_t row = threadIdx.x; row < rows; row += kJudgeThreads)
      worst[side].add(RowRange(copy.ranges[row]));
  }
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    worst[side].join_warp();
    if (lane_index() == 0) of_warps[side][threadIdx.x / kWarpSize] = worst[side];
  }
  __syncthreads();
#pragma unroll
  for (int side = 0; side < 2; ++side) (worst[side] = of_warps[side][lane_index()]).join_warp();
  const bool is_enough = is_fp16_enough(worst[0], worst[1], step.copies[0].k);
  if (threadIdx.x == 0) *step.verdict = {is_enough, !is_enough};
}

}  // namespace tcmm::repack
