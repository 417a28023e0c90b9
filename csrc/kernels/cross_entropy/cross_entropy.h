#pragma once

#include "kernels/cross_entropy/rows.h"
#include "kernels/launch.h"

namespace tcmm::cross_entropy {

void launch(const Rows& rows, const Queue& queue);

}  // namespace tcmm::cross_entropy
