#pragma once

#include "kernels/launch.h"
#include "plan/grouped/steps.h"

namespace tcmm::groups {

void launch(const GroupSetup& setup, const Queue& queue);

}  // namespace tcmm::groups
