#pragma once

#include "kernels/launch.h"
#include "plan/steps.h"

namespace tcmm::tiny {

void launch(const Pass& pass, const Product& product, const Queue& queue);

}  // namespace tcmm::tiny
