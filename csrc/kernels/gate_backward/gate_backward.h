#pragma once

#include "kernels/gate_backward/arrays.h"
#include "kernels/launch.h"

namespace tcmm::gate_backward {

void launch(const Arrays& arrays, const Queue& queue);

}  // namespace tcmm::gate_backward
