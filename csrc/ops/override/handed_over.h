#pragma once

#include "ops/call.h"
#include "ops/override/aten_forms.h"

// The calls that this thread has found to be PyTorch's. When one comes again it is passed on before
// it is checked, described or given an output.
namespace tcmm::ops {

/// Why a call with these layouts and settings went to PyTorch, or null if none did.
const char* earlier_handover(const Form& form, const Call& call, const Tensor& out);

/// `reason` must outlive the thread.
void remember_handover(const Form& form, const Call& call, const Tensor& out, const char* reason);

}  // namespace tcmm::ops
