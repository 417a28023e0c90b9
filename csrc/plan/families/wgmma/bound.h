#pragma once

#include "plan/cost/bound.h"

namespace tcmm::wgmma {

/// Lower bounds on what `microseconds` gives for the variants of `plain`.
Bound bound_of(const Candidate& plain);

}  // namespace tcmm::wgmma
