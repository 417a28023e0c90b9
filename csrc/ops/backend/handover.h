#pragma once

#include "core/gpu.h"
#include "core/problem.h"
#include "ops/call.h"
#include "ops/check/check.h"

// Leaving a product to PyTorch's own kernel, as an override and `kernel="any"` may.
namespace tcmm::ops {

/// Whether PyTorch has a product of this dtype, and would now honour these options.
bool pytorch_can_honour(const Options& options, ScalarType input);

/// Why PyTorch should run a product that it has one operator for, or null if tcmm should.
const char* why_pytorch_runs(const Problem& problem, ScalarType input, const Gpu& gpu);

/// Whether a call on matrices is one `matmul` or `addmm` of PyTorch's.
bool has_pytorch_form(const Call& call, const Checked& checked);

/// Whether a direct call's options, or the active override's, say `kernel="any"`.
bool allows_pytorch(const Checked& checked);

/// Runs a call that `has_pytorch_form`, as `torch.nn.functional.linear` and its gradients do.
void compute_on_pytorch(const Call& call, Tensor out);

}  // namespace tcmm::ops
