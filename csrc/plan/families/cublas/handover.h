#pragma once

#include "plan/plan.h"

namespace tcmm::cublas {

/// Why PyTorch's own kernel should take the place of this plan, or null. An override and a
/// converted layer ask this of each product that PyTorch could run with the same arithmetic.
const char* why_hand_over(const Plan& plan);

}  // namespace tcmm::cublas
