#pragma once

#include "plan/steps/steps.h"

// fp16 has TF32's 11 bits and twice its rate, but a narrow range. So a large TF32 product scales
// each row by a power of two and rounds it to fp16. A kernel then judges from the rows' ranges
// whether the elements that underflowed could matter. If they could, the fp16 GEMM does nothing,
// and a true TF32 GEMM runs in its place.
namespace tcmm {

/// The verdict comes first in the workspace, since both GEMMs read it.
Verdict* place_verdict(Arena& arena);

/// The TF32 pass that stands by.
Pass fallback_of(const Pass& pass, const Gpu& gpu);

/// It reuses the workspace of the fp16 copies.
Steps lay_out_fallback(const Pass& fallback, void* workspace);

}  // namespace tcmm
