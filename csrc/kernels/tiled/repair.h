#pragma once

#include "kernels/launch.h"

namespace tcmm::tiled {

/// Computes and stores the elements that an fp32 mode recorded as doubtful, and no others.
void repair(const Steps& steps, const Queue& queue);

}  // namespace tcmm::tiled
