#pragma once

#include "kernels/launch.h"
#include "kernels/scale_rows/rows.h"

namespace tcmm::scale_rows {

void launch(const Rows& rows, const Queue& queue);

}  // namespace tcmm::scale_rows
