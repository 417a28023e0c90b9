#pragma once

#include "plan/steps/steps.h"

// On data such as a narrow kernel matrix, fp16x3 doubts most of the output. bf16x6 has the range
// for it, and is over twice as fast as the repair. So a large fp16x3 product is followed by a
// second cut and GEMM in bf16x6, which do nothing unless the doubts are many. They compute only the
// doubtful elements, and leave those that they doubt too to the repair.
namespace tcmm {

/// The copies of such a pass need room for `kRetryPlanes`.
bool has_retry(const Pass& pass);

constexpr int kRetryPlanes = facts_of(Math::Bf16x6).pieces;

struct Retry {
  Pass pass;
  Steps steps;
};

/// The retry overwrites the first attempt's pieces, and shares the rest of its workspace.
Retry retry_of(const Pass& pass, const Steps& steps);

}  // namespace tcmm
