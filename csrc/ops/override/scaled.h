#pragma once

#include "ops/backend/outcome.h"
#include "ops/override/aten_forms.h"

namespace tcmm::ops {

/// Runs `_scaled_mm` or `_scaled_mm_v2`. Returns the result, or an undefined tensor if the call is
/// better left to PyTorch.
Tensor run_aten_scaled(const Form& form, Form::Arguments arguments, const Call& call,
                       Outcome& outcome);

}  // namespace tcmm::ops
