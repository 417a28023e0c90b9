#pragma once

#include "device/chunk.cuh"
#include "device/mma.cuh"
#include "kernels/few_tokens/layer.h"

// A strip is 16 rows of a weight, which a warp multiplies by the tokens in groups of eight. Lane l
// serves rows l / 4 and l / 4 + 8, and token l / 4 of each group. A sum may take its terms in any
// order, so a lane's chunk goes straight into two instructions, with no pass through shared memory.
namespace tcmm::few_tokens {

constexpr int kChunk = kChunkBytes / 2;  ///< In elements
constexpr int kGroupTokens = 8;

TCMM_DEVICE int block_warps() { return static_cast<int>(blockDim.x) / kWarpSize; }
TCMM_DEVICE int own_row() { return lane_index() / 4; }

TCMM_DEVICE int token_of_accumulator(int group, int index) {
  return group * kGroupTokens + lane_index() % 4 * 2 + index % 2;
}

/// Null stands for a row of zeros.
template <class Element>
TCMM_DEVICE const Element* row_if(bool is_present, const void* matrix, int64_t offset) {
  return is_present ? static_cast<const Element*>(matrix) + offset : nullptr;
}

/// A weight is read once, so it must not push the tokens out of L1.
TCMM_DEVICE uint4 stream_chunk_if(bool wanted, const void* source) {
  uint4 chunk{};
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0;"
      " @p ld.global.nc.L1::no_allocate.L2::256B.v4.b32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(chunk.x), "+r"(chunk.y), "+r"(chunk.z), "+r"(chunk.w)
      : "l"(source), "r"(int{wanted}));
  return chunk;
}

/// A piece of a strip, in a warp's registers. All its loads are in flight together.
template <class Element>
class Piece {
 public:
  static constexpr int kSteps = 4;
  static constexpr int kStepTerms = 4 * kChunk;
  static constexpr int kTerms = kSteps * kStepTerms;

  /// Reads piece `index` of the lane's two rows, which have `length` terms.
  TCMM_DEVICE Piece(const Element* upper, const Element* lower, int index, int length)
      : first_(index * kTerms + lane_index() % 4 * kChunk), length_(length) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      upper_[step] = stream_chunk_if(has(upper, step), upper + first_ + step * kStepTerms);
      lower_[step] = stream_chunk_if(has(lower, step), lower + first_ + step * kStepTerms);
    }
  }

  /// `token` is the lane's row of one group.
  TCMM_DEVICE void multiply(const Element* token, float (&accum)[4]) const {
    constexpr bool kBfloat = std::is_same_v<Element, __nv_bfloat16>;
    uint4 chunks[kSteps] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (has(token, step))
        chunks[step] = *reinterpret_cast<const uint4*>(token + first_ + step * kStepTerms);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint4 &upper = upper_[step], &lower = lower_[step], &b = chunks[step];
      multiply_16x8x16<kBfloat>(accum, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
      multiply_16x8x16<kBfloat>(accum, {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
    }
  }

 private:
  TCMM_DEVICE bool has(const Element* row, int step) const {
    return row != nullptr && first_ + step * kStepTerms < length_;
  }

  int first_;
  int length_;
  uint4 upper_[kSteps];
  uint4 lower_[kSteps];
};

/// Adds up the warps' accumulators for one strip, in the order of the warps.
template <int kMostWarps, int kGroups>
class WarpSums {
 public:
  /// The whole block calls this.
  TCMM_DEVICE void write(const float (&accum)[kGroups][4]) {
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      const int token = token_of_accumulator(i / 4, i % 4);
      sums_[warp_index()][token][own_row() + i % 4 / 2 * 8] = accum[i / 4][i % 4];
    }
    __syncthreads();
  }

  TCMM_DEVICE float total(int token, int row) const {
    float total = 0;
#pragma unroll 4
    for (int warp = 0; warp < block_warps(); ++warp) total += sums_[warp][token][row];
    return total;
  }

 private:
  /// The padding spreads a warp's writes over the banks.
  float sums_[kMostWarps][kGroups * kGroupTokens][kStripRows + 4];
};

}  // namespace tcmm::few_tokens
