#pragma once

#include "kernels/wgmma/params.h"
#include "plan/families/wgmma/geometry.h"

// Fills in the TMA part of a launch's Params: the tensor maps and the boxes.
namespace tcmm::wgmma {

// L2 cache policies: what `createpolicy.fractional` gives for a whole range.
constexpr uint64_t kEvictNormally = 0x1000000000000000;
constexpr uint64_t kEvictFirst = 0x12f0000000000000;

/// Makes the operands' tensor maps, and gives each block of a cluster its boxes of a stage.
void describe_loads(const Pass& pass, const Operand& up, const SharedLayout& layout, Params& params);

/// Makes the outputs' tensor maps.
void describe_stores(const Pass& pass, Params& params);

}  // namespace tcmm::wgmma
