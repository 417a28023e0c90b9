#pragma once

#include "kernels/launch.h"

namespace tcmm::stream {

/// Reads operands of any stride in place.
Launch launch;

}  // namespace tcmm::stream
