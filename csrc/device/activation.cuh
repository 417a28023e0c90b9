#pragma once

#include <numbers>

#include "core/activation.h"
#include "core/enumerators.h"
#include "device/numeric.cuh"

namespace tcmm {

TCMM_DEVICE float exp2_approx(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

TCMM_DEVICE float exp_approx(float x) { return exp2_approx(x * std::numbers::log2e_v<float>); }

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

/// The fit in `normal_tail` ends here, where the tail has underflowed to zero.
constexpr float kEndOfTail = 14.0f;

/// P(X > size) for a standard normal X, from a minimax fit of its base-2 logarithm. It is accurate
/// to 4e-7, at a third of the cost of erff.
TCMM_DEVICE float normal_tail(float size) {
  constexpr float kFit[] = {-6.80035679e-4f, 7.7447244e-3f, -5.28775342e-2f,
                            -0.459142506f,   -1.15110171f,  -1.0f};
  float log_tail = 2.55555551e-5f;
#pragma unroll
  for (const float coefficient : kFit) log_tail = fmaf(log_tail, size, coefficient);
  return exp2_approx(log_tail);
}

constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// Each activation has `value(x)`, and `times_slope(factor, x)`, which is `factor` times the
// derivative at x. As in ATen's backward kernels, a smooth activation's derivative at an infinity
// is NaN.
namespace activations {

struct Identity {
  template <class Real>
  static TCMM_DEVICE Real value(Real x) {
    return x;
  }

  static TCMM_DEVICE float times_slope(float factor, float /*x*/) { return factor; }
};

struct Relu {
  template <class Real>
  static TCMM_DEVICE Real value(Real x) {
    return relu(x);
  }

  /// Where the slope is 0 the result is 0, even if `factor` is infinite or NaN.
  static TCMM_DEVICE float times_slope(float factor, float x) { return x <= 0 ? 0 : factor; }
};

struct Gelu {
  static TCMM_DEVICE float value(float x) {
    const float size = fminf(fabsf(x), kEndOfTail);
    return fmaf(-size, normal_tail(size), relu(x));
  }

  static TCMM_DEVICE double value(double x) {
    return multiply(x, 0.5 * erfc(-x / std::numbers::sqrt2));
  }

  static TCMM_DEVICE float times_slope(float factor, float x) {
    const float tail = normal_tail(fminf(fabsf(x), kEndOfTail));
    const float bell = exp2_approx(multiply(multiply(x, x), float(kToExponent / 2)));
    return multiply(factor, fmaf(multiply(x, bell), float(kNormalPeak), x < 0 ? tail : 1 - tail));
  }
};

/// x * sigmoid(u(x)). `Inner::exponent` gives u in the form that `logistic` takes, and
/// `Inner::slope` gives du/dx.
template <class Inner>
struct SelfGated {
  template <class Real>
  static TCMM_DEVICE Real value(Real x) {
    return multiply(x, logistic(Inner::exponent(x)));
  }

  /// 1 - sigmoid(u) is computed as exp(-u) * sigmoid(u), which avoids cancellation. If that is
  /// infinity times 0, saturating makes it 0, and the value that it multiplies is 0 too.
  static TCMM_DEVICE float times_slope(float factor, float x) {
    const float exponent = Inner::exponent(x);
    const float rest = __saturatef(exp2_approx(exponent) * logistic(exponent));
    return multiply(factor, fmaf(multiply(value(x), rest), Inner::slope(x), logistic(exponent)));
  }
};

struct Silu : SelfGated<Silu> {
  template <class Real>
  static TCMM_DEVICE Real exponent(Real x) {
    return multiply(x, Real(kToExponent));
  }

  static TCMM_DEVICE float slope(float /*x*/) { return 1; }
};

/// Computes (1 + tanh(u / 2)) / 2 as sigmoid(u), which avoids cancellation for negative x.
struct GeluTanh : SelfGated<GeluTanh> {
  static constexpr double kLinear = 4 * kNormalPeak;
  static constexpr double kCubic = kLinear * 0.044715;

  template <class Real>
  static TCMM_DEVICE Real exponent(Real x) {
    return multiply(x,
                    fma(multiply(x, x), Real(kToExponent * kCubic), Real(kToExponent * kLinear)));
  }

  static TCMM_DEVICE float slope(float x) {
    return fmaf(multiply(x, x), float(3 * kCubic), float(kLinear));
  }
};

}  // namespace activations

/// Calls `visit` with the activation's type, so that the choice is made outside an unrolled loop.
template <class Visitor>
TCMM_DEVICE void visit_activation(Activation activation, Visitor visit) {
  // nvcc does not check a switch in device code for missing cases.
  static_assert(kEnumeratorCount<Activation> == 5, "give each activation its case");
  switch (activation) {
    case Activation::None: return visit(activations::Identity{});
    case Activation::Relu: return visit(activations::Relu{});
    case Activation::Gelu: return visit(activations::Gelu{});
    case Activation::GeluTanh: return visit(activations::GeluTanh{});
    case Activation::Silu: return visit(activations::Silu{});
  }
}

/// The planner refuses activations for integers and complex numbers.
template <class Accum, int kCount>
TCMM_DEVICE void activate(Activation activation, Accum (&values)[kCount]) {
  if constexpr (std::is_floating_point_v<Accum>) {
    visit_activation(activation, [&]<class Function>(Function) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] = Function::value(values[i]);
    });
  }
}

}  // namespace tcmm
