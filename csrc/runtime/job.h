#pragma once

#include <variant>

#include "kernels/cross_entropy/rows.h"
#include "kernels/cross_entropy/tiled_rows.h"
#include "kernels/expand/weight.h"
#include "kernels/few_tokens/layer.h"
#include "kernels/gate_backward/arrays.h"
#include "kernels/routing/jobs.h"
#include "kernels/scale_rows/rows.h"
#include "plan/steps/steps.h"

namespace tcmm {

/// The argument of a kernel that needs no plan.
using Job =
    std::variant<Copy, Reduction, cross_entropy::Rows, cross_entropy::TargetLogits,
                 cross_entropy::TileSums, expand::Weight, few_tokens::Layer, gate_backward::Arrays,
                 routing::Sort, routing::Spread, routing::Sum, routing::Slopes, scale_rows::Rows>;

}  // namespace tcmm
