#pragma once

#include "plan/cost/candidate.h"

namespace tcmm::stream {

double half_mma_microseconds(const Candidate& candidate);

}  // namespace tcmm::stream
