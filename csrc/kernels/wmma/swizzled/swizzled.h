#pragma once

#include "kernels/launch.h"

// The family's kernels for large tiles, from compute capability 8.0. They use ldmatrix and mma.sync
// because WMMA's loads cannot follow a swizzle, and its accumulators have no documented layout.
namespace tcmm::wmma::swizzled {

/// Operands must be aligned.
Launch launch;

}  // namespace tcmm::wmma::swizzled
