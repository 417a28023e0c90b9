#pragma once

#include "ops/backend/outcome.h"
#include "ops/call.h"
#include "ops/check/check.h"

// addbmm: a call whose operands are 3-D, and whose products are summed over the batch.
namespace tcmm::ops {

/// Checks it as the equivalent call on matrices.
Checked check_batch_sum(const Call& call);

/// Sums the batches a few at a time, and rounds once. Returns the report of the first of those
/// products, or why PyTorch should run the whole call.
Outcome run_batch_sum(const Call& call, const Checked& checked, const Tensor& out);

}  // namespace tcmm::ops
