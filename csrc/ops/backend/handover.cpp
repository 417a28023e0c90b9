#include "ops/backend/handover.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/matmul.h>

#include "ops/backend/settings.h"
#include "ops/override/override.h"
#include "ops/override/pause.h"
#include "plan/families/cublas/handover.h"

namespace tcmm::ops {

bool pytorch_can_honour(const Options& options, ScalarType input) {
  if (options.kernel || options.batch_invariant || at::isIntegralType(input, true)) return false;
  const bool asks_for_tf32 =
      options.precision == Precision::Tf32 && (input == at::kFloat || input == at::kComplexFloat);
  return asks_for_tf32 == pytorch_uses_tf32(input);
}

const char* why_pytorch_runs(const Plan& plan, ScalarType input) {
  const char* reason = cublas::why_hand_over(plan);
  return reason && pytorch_can_honour(plan.main.task.options, input) ? reason : nullptr;
}

bool has_pytorch_form(const Call& call, const Checked& checked) {
  if (call.activation || call.up.defined() || call.residual.defined() ||
      checked.out_dtype != call.a.scalar_type() || adds_nothing(call, checked)) {
    return false;
  }
  if (!call.addend.defined()) return checked.alpha.is_one;
  return call.b.dim() == 2 && (call.a.dim() == 2 || call.addend.dim() <= 1);
}

bool pytorch_fuses_bias(const Call& call, const Checked& checked, const Plan& plan) {
  const Task& task = plan.main.task;
  return plan.uses(Family::Cublas) && plan.workspace_bytes == 0 && task.matrices == 1 &&
         !is_complex(task.dtype) && checked.reads_addend && call.addend.dim() == 1 &&
         has_pytorch_form(call, checked) && pytorch_can_honour(task.options, call.a.scalar_type());
}

bool allows_pytorch(const Checked& checked) {
  return checked.options.allows_pytorch || active_override().allows_pytorch;
}

void compute_on_pytorch(const Call& call, Tensor out) {
  const ScopedPause pause;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  // torch.func leaves grad mode on down here, and `matmul_out` looks at it.
  const at::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  if (!call.addend.defined()) {
    at::matmul_out(out, call.a, call.b);
  } else if (call.a.dim() == 2) {
    at::addmm_out(out, call.addend, call.a, call.b, call.beta, call.alpha);
  } else {
    // The addend is a bias, so `out` is new and contiguous, and flattens to a view.
    Tensor rows = out.flatten(0, -2);
    at::addmm_out(rows, call.addend, call.a.flatten(0, -2), call.b, call.beta, call.alpha);
  }
}

}  // namespace tcmm::ops
