// The loss's backward pass. It starts from whichever of three things the forward pass left it: the
// slopes, the finished gradients of a sum, or nothing, in which case it computes the logits again.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/constant_pad_nd.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <limits>

#include "core/error.h"
#include "ops/autograd/function.h"
#include "ops/check/check.h"
#include "ops/cross_entropy/primitives.h"
#include "ops/cross_entropy/rounded_product.h"
#include "ops/primitives/primitives.h"

namespace tcmm::ops {
namespace {

/// The gradient by each token's loss. It is also split into two factors, because a small gradient
/// would underflow in a float16 operand, and the ratios of a mean are exact.
struct TokenGradients {
  TokenGradients(const Loss& loss, const Tensor& grad)
      : column(grad.expand_as(loss.target)
                   .masked_fill(loss.target.eq(loss.ignore_index), 0)
                   .unsqueeze(1)),
        largest(at::constant_pad_nd(column.abs(), {0, 1, 0, 1}, std::numeric_limits<float>::min())
                    .amax()),
        ratios(column.div(largest)) {}

  Tensor column;
  Tensor largest;  ///< Never 0, and defined for no tokens too
  Tensor ratios;
};

PerLossInput<Tensor> gradients_from_slopes(const Loss& loss, const Tensor& padded_slopes,
                                           const TokenGradients& tokens,
                                           PerLossInput<bool> wanted) {
  const ScalarType dtype = loss.x.scalar_type();
  const Tensor slopes = padded_slopes.narrow_symint(1, 0, loss.weight.sym_size(0));
  const auto scaled_product = [&](const Tensor& a, const Tensor& b, const Tensor& factor) {
    const Tensor wide = dispatch({.a = a,
                                  .b = b,
                                  .alpha = 1 / loss.slope_scale(),
                                  .out_dtype = wide_dtype(dtype),
                                  .options = loss.product_options()});
    return rounded_product(wide, factor, dtype);
  };

  const Tensor factors = loss.row_factors(padded_slopes);
  const Tensor column = optional_product(factors, tokens.column);
  PerLossInput<Tensor> result;
  if (wanted[1] && dtype == at::kHalf) {
    result[1] =
        scaled_product(slopes.t(), rounded_product(loss.x, tokens.ratios, dtype), tokens.largest);
  } else if (wanted[1]) {
    // With float32's range x can carry the whole factor, which saves a pass over the result.
    result[1] = dispatch({.a = slopes.t(),
                          .b = rounded_product(loss.x, column, dtype),
                          .options = loss.product_options()});
  }
  // This comes after the weight's gradient, so that it is not held beside the scaled x.
  if (wanted[0] && dtype == at::kHalf) {
    result[0] = scaled_product(slopes, loss.weight, column);
  } else if (wanted[0]) {
    result[0] = dispatch({.a = slopes, .b = loss.weight, .options = loss.product_options()});
    write_rounded_product(result[0], column, result[0]);
  }
  if (wanted[2]) {
    const Tensor shares = optional_product(factors, tokens.ratios).to(dtype);
    result[2] = scaled_product(slopes.t(), shares, tokens.largest).squeeze(1);
  }
  return result;
}

/// Scales and rounds the results of `dispatch_loss_gradients`.
PerLossInput<Tensor> finish_gradients(PerLossInput<Tensor> gradients, const Tensor& factor_of_x,
                                      const Tensor& factor, ScalarType dtype,
                                      PerLossInput<bool> wanted) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] =
        wanted[i] ? rounded_product(gradients[i], i == 0 ? factor_of_x : factor, dtype) : Tensor();
  }
  return gradients;
}

class CrossEntropy : public torch::autograd::Function<CrossEntropy> {
 public:
  static constexpr bool is_traceable = true;

  /// The tensors come apart from `loss` too, so that autograd sees them. The outputs that have no
  /// gradient leave by `result`, since compiled autograd rejects `mark_non_differentiable`.
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const OptionalTensor& bias, const Loss& loss, const LossForm& form,
                        LossResult* result) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    context->set_materialize_grads(false);
    auto& saved = context->saved_data;
    saved["ignore_index"] = loss.ignore_index;
    saved["label_smoothing"] = loss.label_smoothing;
    saved["softcap"] = loss.softcap;
    save_options(*context, loss.options);
    saved["dtype"] = x.scalar_type();
    saved["has_bias"] = bias.has_value();

    // A sum's gradients are known but for one factor, so each chunk's slopes can be used at once.
    const bool finishes = form.summed && !form.keeps_slopes && !form.keeps_logits;
    saved["finishes"] = finishes;
    if (finishes) {
      const auto [losses, gradients] = dispatch_loss_gradients(
          loss, {}, {x.requires_grad(), weight.requires_grad(), bias && bias->requires_grad()});
      *result = {losses.sum(), x.new_empty({0}), x.new_empty({0})};
      context->save_for_backward({gradients.begin(), gradients.end()});
    } else {
      *result = dispatch_loss(loss, form);
      const Tensor slopes = form.keeps_slopes ? std::get<1>(*result) : Tensor();
      context->save_for_backward({x, weight, loss.target, loss.bias, slopes});
    }
    return std::get<0>(*result);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    if (c10::GradMode::is_enabled()) {
      refuse("linear_cross_entropy has no second derivative, so it does not support ",
             "create_graph=True; use linear and torch.nn.functional.cross_entropy");
    }
    const auto [of_x, of_weight, of_bias] =
        grads[0].defined() ? gradients(*context, grads[0]) : PerLossInput<Tensor>{};
    return {of_x, of_weight, of_bias, {}, {}, {}};
  }

 private:
  static PerLossInput<Tensor> gradients(AutogradContext& context, const Tensor& grad) {
    auto& saved = context.saved_data;
    const variable_list tensors = context.get_saved_variables();
    const ScalarType dtype = saved["dtype"].toScalarType();
    const PerLossInput<bool> wanted{context.needs_input_grad(0), context.needs_input_grad(1),
                                    saved["has_bias"].toBool() && context.needs_input_grad(2)};
    if (saved["finishes"].toBool())
      return finish_gradients({tensors[0], tensors[1], tensors[2]}, grad, grad, dtype, wanted);

    const Loss loss{.x = tensors[0],
                    .weight = tensors[1],
                    .target = tensors[2],
                    .bias = tensors[3],
                    .ignore_index = saved["ignore_index"].toInt(),
                    .label_smoothing = saved["label_smoothing"].toDouble(),
                    .softcap = saved["softcap"].toOptional<double>(),
                    .options = saved_options(context)};
    const TokenGradients tokens(loss, grad);
    if (tensors[4].defined()) return gradients_from_slopes(loss, tensors[4], tokens, wanted);
    return finish_gradients(dispatch_loss_gradients(loss, tokens.ratios.squeeze(1), wanted).second,
                            tokens.column, tokens.largest, dtype, wanted);
  }
};

LossResult differentiate_loss(const Loss& loss, const LossForm& form) {
  if (!records_gradients("linear_cross_entropy", {loss.x, loss.weight, loss.bias})) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return dispatch_loss(loss, form);
  }
  LossResult result;
  const Tensor value =
      CrossEntropy::apply(loss.x, loss.weight, or_none(loss.bias), loss, form, &result);
  return {value, std::get<1>(result), std::get<2>(result)};
}

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_cross_entropy", &with_loss_schema<differentiate_loss>);
  library.impl("_cross_entropy_gradients", torch::autograd::autogradNotImplementedFallback());
}

}  // namespace tcmm::ops
