#pragma once

#include "kernels/launch.h"
#include "plan/choice.h"
#include "plan/product.h"

namespace tcmm::tiled {

/// Reads operands of any stride in place.
void launch(const Choice& choice, const Product& product, const Queue& queue);

}  // namespace tcmm::tiled
