#pragma once

#include "kernels/launch.h"
#include "plan/steps.h"

namespace tcmm::wgmma {

void launch(const Pass& pass, const Steps& steps, const Queue& queue);

}  // namespace tcmm::wgmma
