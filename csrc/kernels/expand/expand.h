#pragma once

#include "kernels/expand/weight.h"
#include "kernels/launch.h"

namespace tcmm::expand {

void launch(const Weight& weight, const Queue& queue);

}  // namespace tcmm::expand
