#pragma once

#include <numbers>

#include "core/epilogue.h"
#include "device/numeric.cuh"

namespace tcmm {

TCMM_DEVICE float exp2_approx(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

TCMM_DEVICE float reciprocal_approx(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

TCMM_DEVICE float sigmoid(float x) {
  return reciprocal_approx(1.0f + exp2_approx(multiply(x, -std::numbers::log2e_v<float>)));
}

TCMM_DEVICE double sigmoid(double x) { return 1 / (1 + exp(-x)); }

/// A minimax fit of the tail's base-2 logarithm. It is within 1e-7 of the normal distribution at
/// half the cost of erff, and keeps falling, so that large arguments need no clamp.
TCMM_DEVICE float normal_cdf(float x) {
  constexpr float kFit[] = {1.10866022e-5f, -4.61587697e-5f, -4.79915936e-4f, 7.50234211e-3f,
                            -5.27808405e-2f, -0.459125489f,   -1.15111291f,    -1.0f};
  float log_tail = -6.08260962e-7f;
#pragma unroll
  for (const float coefficient : kFit) log_tail = fmaf(log_tail, fabsf(x), coefficient);
  const float tail = exp2_approx(log_tail);
  return x > 0 ? 1 - tail : tail;
}

TCMM_DEVICE double normal_cdf(double x) { return 0.5 * erfc(-x / std::numbers::sqrt2); }

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
template <class Real>
TCMM_DEVICE Real tanh_cdf(Real x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return sigmoid(multiply(x, fma(multiply(x, x), Real(kLinear * 0.044715), Real(kLinear))));
}

/// The choice is made once, outside the unrolled loop. The planner refuses activations for sums
/// that are not real numbers.
template <class Sum, int kCount>
TCMM_DEVICE void activate(Activation activation, Sum (&values)[kCount], int count = kCount) {
  if constexpr (std::is_floating_point_v<Sum>) {
    const auto apply = [&](auto function) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (i < count) values[i] = function(values[i]);
      }
    };
    switch (activation) {
      case Activation::None: return;
      case Activation::Relu: return apply([](Sum x) { return x <= 0 ? Sum{0} : x; });
      case Activation::Gelu: return apply([](Sum x) { return multiply(x, normal_cdf(x)); });
      case Activation::GeluTanh: return apply([](Sum x) { return multiply(x, tanh_cdf(x)); });
      case Activation::Silu: return apply([](Sum x) { return multiply(x, sigmoid(x)); });
    }
  }
}

}  // namespace tcmm
