#include <c10/core/impl/LocalDispatchKeySet.h>

#include "core/scales.h"
#include "ops/backend/backend.h"
#include "ops/scaled/product.h"

namespace tcmm::ops {
namespace {

/// The scale with an entry for each line in place of one for each block, so that it broadcasts.
Tensor for_each_line(const Tensor& given, const Tensor& operand) {
  Tensor scale = given.dim() == 2 ? given : given.reshape({1, 1});
  for (const int64_t dim : {0, 1}) {
    const int64_t size = operand.size(dim);
    if (scale.size(dim) != 1 && scale.size(dim) != size)
      scale = scale.repeat_interleave(kScaleBlock, dim).narrow(dim, 0, size);
  }
  return scale;
}

}  // namespace

// bfloat16 holds every code exactly, but rounds one that is already scaled.
void run_widened(const ScaledCall& scaled, const Checked& checked, const Tensor& out) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const Call& given = scaled.call;
  const Tensor scale_a = for_each_line(scaled.scale_a, given.a);
  const Tensor scale_b = for_each_line(scaled.scale_b, given.b);
  const bool scales_a_first = scale_a.size(1) != 1;
  const bool scales_b_first = scale_b.size(0) != 1;
  const bool is_wide =
      out.is_cpu() || ((scales_a_first || scales_b_first) && out.scalar_type() == at::kFloat);
  const auto widened = [&](const Tensor& codes, const Tensor& scale, bool scales_first) {
    const ScalarType dtype = is_wide ? at::kFloat : at::kBFloat16;
    return (scales_first ? codes.to(at::kFloat).mul_(scale) : codes).to(dtype);
  };

  Call call{.a = widened(given.a, scale_a, scales_a_first),
            .b = widened(given.b, scale_b, scales_b_first),
            .out_dtype = at::kFloat,
            .options = {name_of(Precision::Ieee), std::nullopt, given.options.batch_invariant}};
  if (const auto& forced = checked.options.kernel; forced && !is_wide)
    call.options.kernel = name_of(forced->family);
  Tensor sums = out.new_empty(out.sizes(), at::kFloat);
  backend_of(out).compute(call, check(call), {sums});
  if (!scales_a_first) sums.mul_(scale_a);
  if (!scales_b_first) sums.mul_(scale_b);
  out.copy_(checked.reads_addend ? sums.add_(given.addend) : sums);
}

}  // namespace tcmm::ops
