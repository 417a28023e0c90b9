#pragma once

#include "kernels/wgmma/params.h"

namespace tcmm::wgmma {

/// For `Params::variant`.
int loop_variant(const Pass& pass, const Steps& steps);

/// The configuration's smallest kernel that can run a launch.
Kernel select_kernel(const Choice& choice, const Params& params);

}  // namespace tcmm::wgmma
