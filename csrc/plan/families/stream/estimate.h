#pragma once

#include "plan/cost/candidate.h"

namespace tcmm::stream {

double estimate_microseconds(const Candidate& candidate);

}  // namespace tcmm::stream
