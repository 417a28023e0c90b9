#pragma once

#include "plan/cost/candidate.h"

namespace tcmm::wgmma {

/// Decoding, not loading, bounds an SM here, and these products are so short that joining their
/// splits is much of their time. So they have a model of their own.
double packed_microseconds(const Candidate& candidate);

}  // namespace tcmm::wgmma
