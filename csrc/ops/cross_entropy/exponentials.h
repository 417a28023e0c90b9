#pragma once

#include "ops/cross_entropy/loss.h"

namespace tcmm::ops {

/// Writes the losses and the slopes with no pass over the logits, if the planner has a product for
/// that. `slopes` is contiguous and `loss.pitch()` wide, and `kept_logits` is optional.
bool try_exponentials(const Loss& loss, const Tensor& losses, const Tensor& slopes,
                      const Tensor& kept_logits);

}  // namespace tcmm::ops
