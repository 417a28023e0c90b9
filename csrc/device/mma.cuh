#pragma once

#include <cstdint>

#include "device/numeric.cuh"

namespace tcmm {

/// Adds a product of 16x16 by 16x8 halves to a warp's accumulators. It needs compute capability
/// 8.0. Lane l holds columns 2 * (l % 4) and the next, of row l / 4 and then of row l / 4 + 8.
template <bool kBfloat>
TCMM_DEVICE void multiply_16x8x16(float (&accum)[4], const uint32_t (&a)[4], uint32_t b_low,
                                  uint32_t b_high) {
#define TCMM_MMA(type)                                                                \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(accum[0]), "+f"(accum[1]), "+f"(accum[2]), "+f"(accum[3])       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (kBfloat) {
    TCMM_MMA("bf16");
  } else {
    TCMM_MMA("f16");
  }
#undef TCMM_MMA
}

/// Loads four 8x8 matrices of 16-bit values from shared memory. Lanes 8 j to 8 j + 7 give the rows
/// of matrix j.
template <bool kTransposed = false>
TCMM_DEVICE void load_matrices(uint32_t row_address, uint32_t* pairs) {
#define TCMM_LDMATRIX(modifier)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])               \
               : "r"(row_address)                                                             \
               : "memory")
  if constexpr (kTransposed) {
    TCMM_LDMATRIX(".trans");
  } else {
    TCMM_LDMATRIX("");
  }
#undef TCMM_LDMATRIX
}

}  // namespace tcmm
