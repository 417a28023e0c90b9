#pragma once

#include <ATen/ops/gelu.h>
#include <ATen/ops/relu.h>
#include <ATen/ops/silu.h>

#include "core/epilogue.h"
#include "ops/call.h"

namespace tcmm::ops {

/// ATen's name for the form of GELU.
inline const char* gelu_approximation(Activation activation) {
  return activation == Activation::GeluTanh ? "tanh" : "none";
}

/// The activation as a separate ATen operator.
inline Tensor activate(Activation activation, const Tensor& z) {
  switch (activation) {
    case Activation::Relu: return at::relu(z);
    case Activation::Gelu:
    case Activation::GeluTanh: return at::gelu(z, gelu_approximation(activation));
    case Activation::Silu: return at::silu(z);
    case Activation::None: break;
  }
  return z;
}

}  // namespace tcmm::ops
