#pragma once

#include "ops/cross_entropy/loss.h"

namespace tcmm::ops {

/// Writes each token's loss, from logits whose rows are contiguous and 16-byte aligned. If `slopes`
/// is defined, it is contiguous and `loss.pitch()` wide, and may hold the logits.
void write_losses(const Loss& loss, const Tensor& logits, const Tensor& losses,
                  const Tensor& slopes);

}  // namespace tcmm::ops
