#pragma once

#include "kernels/launch.h"
#include "plan/choice.h"
#include "plan/product.h"

namespace tcmm::wmma {

/// Operands must be contiguous along their lines, and aligned unless the row reads unaligned ones.
void launch(const Choice& choice, const Product& product, const Queue& queue);

}  // namespace tcmm::wmma
