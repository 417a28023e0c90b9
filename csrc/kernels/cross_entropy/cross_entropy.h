#pragma once

#include "kernels/cross_entropy/rows.h"
#include "kernels/cross_entropy/tiled_rows.h"
#include "kernels/launch.h"

namespace tcmm::cross_entropy {

void launch(const Rows& rows, const Queue& queue);
void launch(const TargetLogits& job, const Queue& queue);
void launch(const TileSums& job, const Queue& queue);

}  // namespace tcmm::cross_entropy
