#pragma once

#include "kernels/launch.h"
#include "plan/steps.h"

namespace tcmm::finish {

void launch(const Finish& step, const Queue& queue);

}  // namespace tcmm::finish
