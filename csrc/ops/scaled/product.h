#pragma once

#include "ops/backend/outcome.h"
#include "ops/call.h"
#include "ops/check/check.h"

namespace tcmm::ops {

constexpr std::string_view kScaledSequel = "scaled";

/// `(a * scale_a) @ (b * scale_b) + bias`. The call has the operands, the bias as its addend, the
/// output's dtype and the options.
struct ScaledCall {
  Call call;
  Tensor scale_a;
  Tensor scale_b;
  bool fast_accumulate = false;
};

/// Sizes may be symbolic.
Checked check_scaled(const ScaledCall& scaled);

/// Runs a checked call on 8-bit tensor cores. Returns nothing, having written nothing, if it
/// cannot.
std::optional<Outcome> run_on_codes(const ScaledCall& scaled, const Checked& checked,
                                    const Tensor& out);

/// Runs a checked call on any device, as a product of wider copies of its operands.
void run_widened(const ScaledCall& scaled, const Checked& checked, const Tensor& out);

}  // namespace tcmm::ops
