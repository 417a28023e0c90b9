#include "ops/override/grouped.h"

#include "core/error.h"
#include "ops/backend/cuda.h"
#include "ops/backend/handover.h"
#include "ops/backend/settings.h"
#include "ops/grouped/cuda.h"

namespace tcmm::ops {
namespace {

/// ATen's result is row-major, with its rows padded to whole chunks. A compiled graph relies on it.
Tensor with_aten_strides(const Tensor& result) {
  if (result.is_contiguous() && aligned_pitch(result) == result.size(-1)) return result;
  return with_aligned_rows(result);
}

Tensor run_batches(const Call& call, Outcome& outcome) {
  const Checked checked = check(call);
  if (call.a.dim() != 3 || call.b.dim() != 3 || call.a.size(0) != call.b.size(0))
    refuse("without offs, _grouped_mm takes two 3-D operands with the same batch");
  Tensor out = call.a.new_empty_symint(checked.shape);
  outcome = run_on_gpu(call, checked, {out}, /*may_hand_over=*/true);
  return outcome.why_pytorch ? Tensor() : out;
}

Tensor run_groups(const Call& call, const Tensor& offs, Outcome& outcome) {
  const Checked whole = check_grouped(call, offs);
  const ScalarType dtype = call.a.scalar_type();
  if (call.a.dim() == 3 && pytorch_can_honour(resolve_options(whole.options, dtype), dtype)) {
    outcome.why_pytorch = "tcmm would copy the result of this form";
    return {};
  }
  return with_ragged_rows(call, [&](const Call& form) {
    const Checked checked = check_grouped(form, offs);
    Tensor out = form.a.new_empty_symint(checked.shape);
    outcome = run_groups_on_gpu(form, checked, offs, {out}, /*may_hand_over=*/true);
    return outcome.why_pytorch ? Tensor() : out;
  });
}

}  // namespace

Tensor run_aten_groups(const Call& call, const Tensor& offs, Outcome& outcome) {
  if (call.addend.defined() ||
      call.out_dtype.value_or(call.a.scalar_type()) != call.a.scalar_type())
    refuse("_grouped_mm takes no bias and no other out_dtype, which tcmm's grouped_mm does");
  const Tensor result =
      offs.defined() ? run_groups(call, offs, outcome) : run_batches(call, outcome);
  return result.defined() ? with_aten_strides(result) : result;
}

}  // namespace tcmm::ops
