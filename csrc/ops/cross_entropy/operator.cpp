// The public operator: it flattens the tokens, picks what to keep, and reduces.
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <limits>

#include "core/error.h"
#include "ops/cross_entropy/primitives.h"

namespace tcmm::ops {
namespace {

/// A symbolic size counts as too large, so that one graph serves every size.
bool fits_logits_budget(const Loss& loss) {
  const c10::SymInt bytes = loss.x.sym_size(0) * loss.pitch() * loss.x.element_size();
  return TORCH_STATICALLY_KNOWN_TRUE(bytes.sym_le(loss.logits_budget()));
}

Tensor cross_entropy_of_linear(const Tensor& x, const Tensor& weight, const Tensor& target,
                               const OptionalTensor& bias, std::string_view reduction,
                               int64_t ignore_index, double label_smoothing,
                               std::optional<double> softcap, OptionalName precision,
                               OptionalName kernel, OptionalFlag batch_invariant) {
  const CallOptions options{precision, kernel, batch_invariant};
  Loss loss{x, weight, target, or_undefined(bias), ignore_index, label_smoothing, softcap, options};
  check_loss(loss);
  if (reduction != "mean" && reduction != "sum" && reduction != "none")
    refuse("reduction must be 'mean', 'sum' or 'none', but is '", reduction, "'");
  loss.x = x.reshape_symint({target.sym_numel(), x.sym_size(-1)});
  loss.target = target.flatten().to(at::kLong);

  Tensor value = std::get<0>(
      dispatch_loss(loss, {.summed = reduction != "none",
                           .keeps_slopes = loss.needs_gradient() && fits_logits_budget(loss)}));
  if (reduction == "none") return at::_unsafe_view_symint(value, target.sym_sizes());
  if (reduction == "sum") return value;
  // As in PyTorch, the mean of no tokens is NaN, and its gradients are zeros.
  const Tensor count = loss.target.ne(ignore_index).sum();
  return at::where(count.gt(0), value.div(count.clamp_min(1)),
                   std::numeric_limits<float>::quiet_NaN());
}

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, CompositeImplicitAutograd, library) {
  library.impl("linear_cross_entropy", TORCH_FN(cross_entropy_of_linear));
}

}  // namespace tcmm::ops
