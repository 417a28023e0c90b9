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

/// NaN stays NaN.
TCMM_DEVICE float relu(float x) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
#else
  return x <= 0 ? 0 : x;
#endif
}

TCMM_DEVICE double relu(double x) { return x <= 0 ? 0 : x; }

/// The sigmoid of x is `logistic(kToExponent * x)`, so that callers can fold in the constant.
constexpr double kToExponent = -std::numbers::log2e;

TCMM_DEVICE float logistic(float exponent) {
  return reciprocal_approx(1.0f + exp2_approx(exponent));
}

TCMM_DEVICE double logistic(double exponent) { return 1 / (1 + exp2(exponent)); }

/// Through a minimax fit of the base-2 logarithm of the normal distribution's tail, which is within
/// 4e-7 at a third of the cost of erff. At the clamp the fit underflows to zero.
TCMM_DEVICE float gelu(float x) {
  constexpr float kFit[] = {-6.80035679e-4f, 7.7447244e-3f, -5.28775342e-2f,
                            -0.459142506f,   -1.15110171f,  -1.0f};
  const float size = fminf(fabsf(x), 14.0f);
  float log_tail = 2.55555551e-5f;
#pragma unroll
  for (const float coefficient : kFit) log_tail = fmaf(log_tail, size, coefficient);
  return fmaf(-size, exp2_approx(log_tail), relu(x));
}

TCMM_DEVICE double gelu(double x) { return multiply(x, 0.5 * erfc(-x / std::numbers::sqrt2)); }

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
template <class Real>
TCMM_DEVICE Real tanh_cdf(Real x) {
  constexpr double kLinear = kToExponent * 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return logistic(multiply(x, fma(multiply(x, x), Real(kLinear * 0.044715), Real(kLinear))));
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
      case Activation::Relu: return apply([](Sum x) { return relu(x); });
      case Activation::Gelu: return apply([](Sum x) { return gelu(x); });
      case Activation::GeluTanh: return apply([](Sum x) { return multiply(x, tanh_cdf(x)); });
      case Activation::Silu:
        return apply([](Sum x) { return multiply(x, logistic(multiply(x, Sum(kToExponent)))); });
    }
  }
}

}  // namespace tcmm
