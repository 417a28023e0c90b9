#pragma once

#include "kernels/launch.h"

namespace tcmm::tiled::async {

/// The float32 configurations with Load::Async, which run only on Hopper.
Launch launch;

}  // namespace tcmm::tiled::async
