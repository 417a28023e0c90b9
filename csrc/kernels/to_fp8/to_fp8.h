#pragma once

#include "kernels/launch.h"

namespace tcmm::to_fp8 {

void launch(const Casts& casts, const Queue& queue);

}  // namespace tcmm::to_fp8
