#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/epilogue.h"

namespace tcmm::gate_backward {

constexpr int kAlignment = 16;

/// The backward pass of `activation(z) * up`:
///
///     z_grad  = grad * up * activation'(z)
///     up_grad = grad * activation(z)
///
/// Each array is `count` adjacent elements, at an address that is a multiple of kAlignment.
/// `up` and `up_grad` are optional, and `z_grad` may be `grad`.
struct Arrays {
  const void* grad;
  const void* z;
  const void* up;
  void* z_grad;
  void* up_grad;
  int64_t count;
  Dtype dtype;  ///< F16, BF16 or F32
  Activation activation;
};

}  // namespace tcmm::gate_backward
