#pragma once

#include "core/gpu.h"
#include "plan/pass.h"

namespace tcmm::cublas {

/// Why PyTorch's own kernel should take the place of ours, or null. An override and a converted
/// layer ask this of each product that PyTorch could run with the same arithmetic.
const char* why_hand_over(const Pass& pass, const Gpu& gpu);

}  // namespace tcmm::cublas
