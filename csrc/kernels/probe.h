#pragma once

namespace tcmm {

/// The compute capability that the portable kernels which the current device runs were compiled
/// for, or 0 if it can run none of them.
int portable_code_capability();

}  // namespace tcmm
