#pragma once

#include "core/gpu.h"

namespace tcmm {

/// The facts of the current CUDA device, whose index is `device`. Cached, and thread-safe.
const Gpu& probe_gpu(int device);

}  // namespace tcmm
