#pragma once

#include "device/numeric.cuh"

// Finding a span's scale, and rounding its elements.
namespace tcmm::to_fp8 {

/// The larger magnitude in each half, or NaN, with either sign.
template <bool kBfloat>
TCMM_DEVICE uint32_t larger(uint32_t left, uint32_t right) {
#if __CUDA_ARCH__ >= 890
  if constexpr (kBfloat) {
    asm("max.NaN.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  } else {
    asm("max.NaN.xorsign.abs.f16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  }
#endif
  return left;
}

/// Brings the largest magnitude to between 224 and 448, e4m3's limit.
struct SpanScale {
  float factor;
  float inverse;  ///< NaN if the span is not finite, since e4m3 has no Inf

  TCMM_DEVICE explicit SpanScale(float largest) {
    constexpr uint32_t kQuarter = 1 << 21;  // Rounds up from 1.75, since 448 is 1.75 x 2^8
    const int exponent = static_cast<int>((__float_as_uint(fabsf(largest)) + kQuarter) >> 23) - 127;
    const int shift = min(8 - exponent, 126);
    factor = power_of_two(shift);
    inverse = isfinite(largest) ? power_of_two(-shift) : NAN;
  }
};

TCMM_DEVICE uint32_t to_e4m3(float factor, float first, float second, float third, float fourth) {
  uint32_t codes = 0;
#if __CUDA_ARCH__ >= 890
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; mov.b32 %0, {low, high}; }"
      : "=r"(codes)
      : "f"(factor * first), "f"(factor * second), "f"(factor * third), "f"(factor * fourth));
#endif
  return codes;
}

}  // namespace tcmm::to_fp8
