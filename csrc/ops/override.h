#pragma once

#include <cstdint>

#include "ops/requested_options.h"

// The overrides that are active, in the whole process. All of this is thread-safe.
namespace tcmm::ops {

/// The first active override redirects ATen's products. Returns the ticket that ends this one.
int64_t begin_override(const RequestedOptions& options);

/// Overrides may end in any order. The last one restores ATen's kernels.
void end_override(int64_t ticket);

/// Each option as the newest active override to set it has it.
RequestedOptions active_override();

}  // namespace tcmm::ops
