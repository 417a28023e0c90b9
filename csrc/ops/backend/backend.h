#pragma once

#include "ops/call.h"
#include "ops/check/check.h"

namespace tcmm::ops {

/// All that differs between devices.
struct Backend {
  /// An uninitialised contiguous tensor on the device of `like`.
  Tensor (*allocate)(c10::SymIntArrayRef shape, ScalarType dtype, const Tensor& like);

  /// Computes a checked call on matrices.
  void (*compute)(const Call& call, const Checked& checked, const Outputs& outputs);
};

extern const Backend kCpuBackend;
extern const Backend kCudaBackend;

inline const Backend& backend_of(const Tensor& tensor) {
  return tensor.is_cuda() ? kCudaBackend : kCpuBackend;
}

/// One of the products of an operator that has several.
struct CheckedCall {
  Call call;
  Checked checked;
  Outputs outputs;

  /// By itself, on its tensors' device.
  void compute() const {
    if (call.a.is_meta()) return;
    backend_of(call.a).compute(call, checked, outputs);
  }
};

}  // namespace tcmm::ops
