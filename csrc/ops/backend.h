#pragma once

#include "core/gpu.h"
#include "ops/call.h"
#include "ops/check.h"

namespace tcmm::ops {

/// All that differs between devices.
struct Backend {
  /// An uninitialised contiguous tensor on the device of `like`.
  Tensor (*allocate)(c10::SymIntArrayRef shape, ScalarType dtype, const Tensor& like);

  /// Computes a checked call on matrices. It throws an Error only to refuse, having written
  /// nothing.
  void (*compute)(const Call& call, const Checked& checked, const Outputs& outputs);
};

extern const Backend kCpuBackend;
extern const Backend kCudaBackend;

/// The facts that the planner gets for a CUDA device. An index of -1 means the current one.
Gpu usable_gpu(c10::DeviceIndex device);

}  // namespace tcmm::ops
