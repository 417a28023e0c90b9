#pragma once

#include "ops/call.h"
#include "ops/check/check.h"
#include "plan/plan.h"

// Leaving a product to PyTorch's own kernel, as an override and `kernel="any"` may.
namespace tcmm::ops {

/// Whether PyTorch has a product of this dtype, and would now honour these options.
bool pytorch_can_honour(const Options& options, ScalarType input);

/// Why PyTorch should run a product that it has one operator for, or null if tcmm should.
const char* why_pytorch_runs(const Plan& plan, ScalarType input);

/// Whether a call on matrices is one `matmul` or `addmm` of PyTorch's.
bool has_pytorch_form(const Call& call, const Checked& checked);

/// Whether the plan is one cuBLAS product after a pass that writes the bias. PyTorch's call of
/// cuBLAS adds the bias in the product's own kernel, so it serves even a direct call.
bool pytorch_fuses_bias(const Call& call, const Checked& checked, const Plan& plan);

/// Whether a direct call's options, or the active override's, say `kernel="any"`.
bool allows_pytorch(const Checked& checked);

/// Runs a call that `has_pytorch_form`, as `torch.nn.functional.linear` and its gradients do.
void compute_on_pytorch(const Call& call, Tensor out);

}  // namespace tcmm::ops
