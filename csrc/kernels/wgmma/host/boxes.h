#pragma once

#include "kernels/wgmma/params.h"
#include "plan/families/wgmma/geometry.h"

// Fills in what a launch's producers load by TMA: the tensor maps and the boxes.
namespace tcmm::wgmma {

/// Makes the operands' tensor maps, and gives each block of a cluster its boxes of a stage.
void describe_loads(const Pass& pass, const Operand& up, const SharedLayout& layout,
                    Params& params);

/// The same for a packed weight, which needs no map.
void describe_packed_loads(const Pass& pass, Params& params);

}  // namespace tcmm::wgmma
