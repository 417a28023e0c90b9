#pragma once

#include "plan/steps/gemm.h"

namespace tcmm {

/// One kernel serves all layouts and both bf16 and fp16, by branching to one of several copies of a
/// short loop. `variant_of` gives the bits that select the branch, and this struct decodes them at
/// compile time.
template <int kBits>
struct Variant {
  static constexpr bool kKMajorB = (kBits & 1) != 0;
  static constexpr bool kKMajorA = (kBits & 2) != 0;
  static constexpr bool kBfloat = (kBits & 4) != 0;
};

TCMM_HOST_DEVICE constexpr int variant_of(bool k_major_a, bool k_major_b, bool bfloat) {
  return (k_major_b ? 1 : 0) + (k_major_a ? 2 : 0) + (bfloat ? 4 : 0);
}

TCMM_HOST_DEVICE constexpr int variant_of(const Gemm& gemm) {
  return variant_of(gemm.a.access.k_major, gemm.b.access.k_major,
                    gemm.a.matrix.dtype == Dtype::BF16);
}

}  // namespace tcmm
