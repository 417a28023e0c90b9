#pragma once

#include "kernels/wgmma/params.h"

namespace tcmm::wgmma {

/// Makes the tensor maps of the outputs, and of the matrices that the epilogue reads.
void describe_stores(const Pass& pass, Params& params);

}  // namespace tcmm::wgmma
