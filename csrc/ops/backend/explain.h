#pragma once

#include <optional>

#include "core/gpu.h"
#include "ops/backend/describe.h"
#include "plan/plan.h"
#include "plan/report/report.h"

namespace tcmm::ops {

/// The report of a whole call, from the plan of its first problem. It also says when an override
/// would not run that plan.
Report report_of_call(const Call& call, const Checked& checked, const Description& description,
                      const Plan& first);

/// How a checked call on matrices would run on `gpu`. It reads no memory, so the tensors may be on
/// any device.
Report explain_call(const Call& call, const Checked& checked, const Outputs& outputs,
                    const Gpu& gpu);

/// The cost model's time for such a call, in microseconds. There is none if `kernel="any"` leaves
/// the call to PyTorch.
std::optional<double> estimate_call(const Call& call, const Checked& checked,
                                    const Outputs& outputs, const Gpu& gpu);

}  // namespace tcmm::ops
