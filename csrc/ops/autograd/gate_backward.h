#pragma once

#include <optional>

#include "core/activation.h"
#include "ops/call.h"

namespace tcmm::ops {

/// The gradients of the two inputs of `activation(z) * up`.
struct GateGradients {
  Tensor z;
  Tensor up;
};

/// Computes both gradients in one kernel. The kernel is not an operator, so autograd, tracers and
/// transforms cannot see it. Returns nothing if one of them is active, or if the kernel cannot take
/// the tensors.
std::optional<GateGradients> fused_gate_gradients(Activation activation, const Tensor& grad,
                                                  const Tensor& z, const Tensor& up);

}  // namespace tcmm::ops
