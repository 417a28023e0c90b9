#pragma once

#include <algorithm>
#include <bit>

#include "device/pieces.cuh"
#include "kernels/repack/gather.cuh"
#include "plan/steps/condition.h"

// Cuts fp32 operands into planes of pieces, and finds each row's RowRange. A row's scale follows
// from its largest element, so the row must be read before any of it is cut. Both ways of doing so
// give the same bits.
namespace tcmm::repack {

/// The bits of the largest magnitude. They order as the magnitudes do, with NaN above Inf.
template <int kWidth>
TCMM_DEVICE int largest_bits(const Group<float, kWidth>& group) {
  int largest = 0;
#pragma unroll
  for (const float x : group.value) largest = max(largest, __float_as_int(fabsf(x)));
  return largest;
}

/// Raises `range.largest` to the most that a run of `lanes` neighbours found. The whole warp calls
/// it, and the first lane of each run passes a range.
TCMM_DEVICE void raise_largest(RowRange* range, int bits, int lanes) {
  for (int mask = 1; mask < lanes; mask *= 2)
    bits = max(bits, __shfl_xor_sync(kAllLanes, bits, mask));
  if (range != nullptr) atomicMax(reinterpret_cast<int*>(&range->largest), bits);
}

/// A thread's share of a row's counts. They are integers, so the order of adding does not matter.
struct Tally {
  int tiny_count = 0;
  unsigned long long total = 0;

  /// Is called as `raise_largest` is.
  TCMM_DEVICE void add_to(RowRange* range, int lanes) {
    for (int mask = 1; mask < lanes; mask *= 2) {
      tiny_count += __shfl_xor_sync(kAllLanes, tiny_count, mask);
      total += __shfl_xor_sync(kAllLanes, total, mask);
    }
    if (range == nullptr) return;
    if (tiny_count > 0) atomicAdd(&range->tiny_count, tiny_count);
    atomicAdd(&range->total, total);
  }
};

/// Where the first piece of an element goes.
template <Math kMath>
TCMM_DEVICE auto* target_of(const Copy& copy, const BatchIndex& batch, int row, int k) {
  const Matrix& target = copy.target.matrix;
  return elements<typename Pieces<kMath>::Piece>(target) + target.offset(batch, row, 0) + k;
}

template <Math kMath, int kWidth>
TCMM_DEVICE void cut_group(const Copy& copy, typename Pieces<kMath>::Piece* target,
                           const Group<float, kWidth>& group, float largest, Tally& tally) {
  using Mode = Pieces<kMath>;
  const float scale = power_of_two(shift_for<kMath>(largest));
  float scaled[kWidth];
  // The total is rounded for each quad, so that it does not depend on the group's width.
#pragma unroll
  for (int quad = 0; quad < kWidth; quad += 4) {
    float total = 0;
#pragma unroll
    for (int i = quad; i < quad + 4; ++i) {
      scaled[i] = multiply(group.value[i], scale);
      if (group.value[i] != 0 && fabsf(scaled[i]) < Mode::kTiny) ++tally.tiny_count;
      total = __fadd_ru(total, share_of_total<kMath>(scaled[i]));
    }
    tally.total += __float2uint_ru(total * (1 / kUnitOfTotal<kMath>));
  }
  uint32_t pairs[kWidth / 2][Mode::kCount];
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i) cut_pair<kMath>(scaled[2 * i], scaled[2 * i + 1], pairs[i]);
#pragma unroll
  for (int plane = 0; plane < Mode::kCount; ++plane) {
    if constexpr (kWidth == 4) {
      __stwb(reinterpret_cast<uint2*>(target), {pairs[0][plane], pairs[1][plane]});
    } else {
      __stwb(reinterpret_cast<uint4*>(target),
             {pairs[0][plane], pairs[1][plane], pairs[2][plane], pairs[3][plane]});
    }
    step_by(target, copy.target.rows * copy.target.matrix.row_stride);
  }
}

/// Cuts the group that `gather` gave this thread.
template <Math kMath>
TCMM_DEVICE Tally cut_gathered(const Copy& copy, const Place& at, const Group<float>& group) {
  Tally tally;
  if (at.inside) {
    cut_group<kMath>(copy, target_of<kMath>(copy, at.batch, at.row, at.k), group,
                     copy.ranges_of(at.batch)[at.row].largest, tally);
  }
  return tally;
}

/// The range that a thread of `gather` reports to, if it is the first in its row of the tile.
TCMM_DEVICE RowRange* range_if_first(const Copy& copy, const Place& at) {
  return at.inside && at.k % kTileK == 0 ? copy.ranges_of(at.batch) + at.row : nullptr;
}

/// The first of two passes over an operand of any strides. Its ranges must start as zeros.
struct FindLargest {
  using Element = float;
  static constexpr int kWidth = kGroup;

  static TCMM_DEVICE void use(const Copy& copy, const Place& at, const Group<float>& group) {
    raise_largest(range_if_first(copy, at), largest_bits(group), kTileK / kWidth);
  }
};

template <Math kMath>
struct CutIntoPieces {
  using Element = float;
  static constexpr int kWidth = kGroup;

  static TCMM_DEVICE void use(const Copy& copy, const Place& at, const Group<float>& group) {
    cut_gathered<kMath>(copy, at, group).add_to(range_if_first(copy, at), kTileK / kWidth);
  }
};

/// A retry keeps the ranges that fp16x3 found. They bound bf16x6's, whose tiny elements are fewer.
struct CutAgain {
  using Element = float;
  static constexpr int kWidth = kGroup;

  static TCMM_DEVICE void use(const Copy& copy, const Place& at, const Group<float>& group) {
    cut_gathered<Math::Bf16x6>(copy, at, group);
  }
};

struct Recut {
  Job jobs[2];
  Condition condition;
};

constexpr int kRecutBlocksPerSm = 4;

/// Its blocks are persistent, so that it ends quickly when it has nothing to do.
__global__ __launch_bounds__(kThreads,
                             kRecutBlocksPerSm) void recut(const __grid_constant__ Recut step) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (!step.condition.holds()) return;
#pragma unroll 1
  for (const Job& job : step.jobs) {
#pragma unroll 1
    for (uint32_t index = blockIdx.x; index < job.units; index += gridDim.x) {
      gather_tile<CutAgain>(job, index, [] {});
      __syncthreads();
    }
  }
}

constexpr int kRowWidth = 4;
constexpr int kGroupsPerThread = 32 / kRowWidth;
constexpr int kFewestThreadsPerRow = 8;

inline bool is_cut_in_one_pass(const Copy& copy) {
  return copy.source.access.k_major && copy.source.access.aligned && copy.k % 4 == 0;
}

/// A unit is a row, and `across` counts the threads that share one.
inline Job cut_rows_job(const Copy& copy) {
  const uint32_t enough = std::bit_ceil<uint32_t>(ceil_div(copy.k, kGroupsPerThread * kRowWidth));
  const uint32_t threads = std::clamp<uint32_t>(enough, kFewestThreadsPerRow, kThreads);
  const auto rows = static_cast<uint32_t>(copy.batch.count() * copy.source.rows);
  return {copy, Divisor(threads), Divisor(copy.source.rows), rows,
          ceil_div(rows, kThreads / threads)};
}

/// `left` elements, a multiple of 4, remain in the row. Zeros follow them.
TCMM_DEVICE Group<float, kRowWidth> load_group(const float* source, int left) {
  const float4 quad = left > 0 ? *reinterpret_cast<const float4*>(source) : float4{};
  return {{quad.x, quad.y, quad.z, quad.w}};
}

/// Cuts aligned K-major rows in one pass, by holding them in registers. Of a row that is too long
/// for that, the rest is read again, mostly from L2.
template <Math kMath>
__global__ __launch_bounds__(kThreads, 3) void cut_rows(const __grid_constant__ Jobs jobs) {
  __shared__ RowRange ranges[kThreads / kFewestThreadsPerRow];
  uint32_t block = 0;
  const Job& job = jobs.for_this_block(block);
  const Copy& copy = job.copy;
  const int threads = static_cast<int>(job.across.value());
  uint32_t slot = threadIdx.x;
  const int rank = static_cast<int>(job.across.pop_digit(slot));
  uint32_t index = block * job.across.quotient(kThreads) + slot;
  const int k = index < job.units ? copy.k : 0;
  const int row = static_cast<int>(job.down.pop_digit(index));
  const BatchIndex batch = copy.batch.index(index);
  const float* source =
      elements<float>(copy.source.matrix) + copy.source.matrix.offset(batch, row, 0);

  const int span = threads * kGroupsPerThread * kRowWidth;
  const auto place_of = [&](int group) { return (group * threads + rank) * kRowWidth; };
  Group<float, kRowWidth> groups[kGroupsPerThread];
  const auto load_span = [&](int first) {
#pragma unroll
    for (int i = 0; i < kGroupsPerThread; ++i)
      groups[i] = load_group(source + first + place_of(i), k - first - place_of(i));
  };
  const int lanes = min(threads, kWarpSize);
  RowRange* range = rank % kWarpSize == 0 ? &ranges[slot] : nullptr;
  if (rank == 0) ranges[slot] = {};
  __syncthreads();
  wait_for_previous_kernel();
  let_next_kernel_start();
  jobs.clear();

  const int spans = (copy.k - 1) / span + 1;
  int bits = 0;
#pragma unroll 1
  for (int index = spans - 1; index >= 0; --index) {
    load_span(index * span);
#pragma unroll
    for (const Group<float, kRowWidth>& group : groups) bits = max(bits, largest_bits(group));
  }
  raise_largest(range, bits, lanes);
  __syncthreads();

  const float largest = ranges[slot].largest;
  auto* target = target_of<kMath>(copy, batch, row, 0);
  Tally tally;
#pragma unroll 1
  for (int index = 0; index < spans; ++index) {
    const int first = index * span;
    if (index > 0) load_span(first);
#pragma unroll
    for (int i = 0; i < kGroupsPerThread; ++i) {
      if (place_of(i) < k - first)
        cut_group<kMath>(copy, target + first + place_of(i), groups[i], largest, tally);
    }
  }
  tally.add_to(range, lanes);
  __syncthreads();
  if (rank == 0 && k > 0) copy.ranges_of(batch)[row] = ranges[slot];
}

}  // namespace tcmm::repack
