#pragma once

#include "core/divisor.h"
#include "device/numeric.cuh"
#include "plan/steps/copy.h"

namespace tcmm::repack {

constexpr int kThreads = 256;

/// A copy divided into units of work (`units`), numbered along a line, then by line, then by
/// matrix.
struct Job {
  Copy copy;
  Divisor across;
  Divisor down;
  uint32_t units = 0;
  uint32_t blocks = 0;
};

struct Jobs {
  Job jobs[2];
  bool backwards = false;  ///< Copies the start last, so that the GEMM finds it in L2
  uint4* zeros = nullptr;  ///< Memory to clear on the way, which saves a memset
  int64_t zero_chunks = 0;

  /// Returns this block's job, and sets `block` to the block's index within that job.
  TCMM_DEVICE const Job& for_this_block(uint32_t& block) const {
    block = backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const bool second = block >= jobs[0].blocks;
    if (second) block -= jobs[0].blocks;
    return jobs[second ? 1 : 0];
  }

  TCMM_DEVICE void clear() const {
    const int64_t threads = int64_t{gridDim.x} * kThreads;
#pragma unroll 1
    for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < zero_chunks; i += threads)
      zeros[i] = {};
  }
};

}  // namespace tcmm::repack
