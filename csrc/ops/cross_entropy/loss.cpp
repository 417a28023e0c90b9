#include "ops/cross_entropy/loss.h"

#include <cmath>

#include "core/error.h"
#include "ops/check/check.h"

namespace tcmm::ops {

Tensor Loss::row_factors(const Tensor& padded_slopes) const {
  if (!has_row_factors()) return {};
  return padded_slopes.slice(1, -cross_entropy::kFactorTerms).sum(1, /*keepdim=*/true, at::kFloat);
}

Tensor optional_product(const Tensor& left, const Tensor& right) {
  if (!left.defined()) return right;
  return right.defined() ? left.mul(right) : left;
}

void check_loss(const Loss& loss) {
  const auto& [x, weight, target, bias, ignore_index, label_smoothing, softcap, options] = loss;
  const Call logits{.a = x,
                    .b = transposed_weight(x, weight, "weight"),
                    .addend = bias,
                    .options = options,
                    .names = {.a = "x", .b = "weight", .addend = "bias"}};
  check(logits);
  check_placement(target, "target", logits);
  if (!x.is_floating_point())
    refuse("a loss needs floating-point inputs, but x is ", name_of(to_dtype(x.scalar_type())));
  if (weight.dim() != 2 || TORCH_GUARD_OR_FALSE(weight.sym_size(0).sym_eq(0))) {
    refuse("weight of shape ", weight.sym_sizes(),
           " must be [classes, in_features], with at least ", "one class");
  }
  if (bias.defined() && !same_shape(bias.sym_sizes(), {weight.sym_size(0)}))
    refuse("bias of shape ", bias.sym_sizes(), " must be [", weight.sym_size(0), "]");
  if (!at::isIntegralType(target.scalar_type(), /*includeBool=*/false)) {
    refuse("target must hold class indices, which are integers, but is ",
           dtype_name(target.scalar_type()));
  }
  if (!same_shape(target.sym_sizes(), x.sym_sizes().slice(0, x.dim() - 1))) {
    refuse("target of shape ", target.sym_sizes(), " must have the shape of x, ", x.sym_sizes(),
           ", without its last dimension");
  }
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    refuse("label_smoothing must be between 0 and 1, but is ", label_smoothing);
  if (softcap && (*softcap < 0 || !std::isnormal(static_cast<float>(*softcap))))
    refuse("softcap must be positive and finite, or None, but is ", *softcap);
}

}  // namespace tcmm::ops
