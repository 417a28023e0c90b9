// Each gradient of a grouped product is another one, so they can be differentiated again.
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include "ops/autograd/function.h"
#include "ops/grouped/product.h"

namespace tcmm::ops {
namespace {

class GroupedProduct : public torch::autograd::Function<GroupedProduct> {
 public:
  static constexpr bool is_traceable = true;

  /// The tensors come apart from `call` too, so that autograd sees them.
  static Tensor forward(AutogradContext* context, const Tensor& a, const Tensor& b,
                        const OptionalTensor& bias, const Call& call, const Tensor* offs) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    Tensor out = dispatch_grouped(call, *offs);
    context->save_for_backward(
        {b.requires_grad() ? a : Tensor(), a.requires_grad() ? b : Tensor(), *offs});
    save_options(*context, call.options);
    context->saved_data["dtype"] = a.scalar_type();
    context->saved_data["has_bias"] = bias.has_value();
    context->saved_data["transposed"] = b.dim() == 3 && has_transposed_matrices(b);
    return out;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& saved = context->saved_data;
    const variable_list tensors = context->get_saved_variables();
    const auto [a, b, offs] = std::tie(tensors[0], tensors[1], tensors[2]);
    const CallOptions options = saved_options(*context);
    const auto product = [&](const Tensor& left, const Tensor& right) {
      return dispatch_grouped({.a = left, .b = right, .options = options}, tensors[2]);
    };
    const Tensor grad = grads[0].to(saved["dtype"].toScalarType());
    const bool ragged_m = grad.dim() == 2;

    variable_list result(5);
    if (context->needs_input_grad(0))
      result[0] =
          ragged_m ? product(grad, b.transpose(1, 2)) : product(b, grad.transpose(1, 2)).t();
    if (context->needs_input_grad(1)) {
      result[1] = ragged_m
                      ? gradient_of_matrices(a, grad, offs, saved["transposed"].toBool(), options)
                      : product(a.t(), grad);
    }
    if (saved["has_bias"].toBool() && context->needs_input_grad(2))
      result[2] = ragged_m ? sums_of_groups(grads[0], offs, options) : grads[0].sum(1);
    return result;
  }

 private:
  /// The gradient may be wider than the operands, and then a forced kernel may not take it.
  static Tensor sums_of_groups(const Tensor& rows, const Tensor& offs, const CallOptions& options) {
    const Call call{.a = rows.new_ones_symint({1, rows.sym_size(0)}),
                    .b = rows,
                    .options = {.batch_invariant = options.batch_invariant}};
    return dispatch_grouped(call, offs).squeeze(1);
  }
};

Tensor differentiate_groups(const Call& call, const Tensor& offs) {
  if (records_gradients("grouped_mm", {call.a, call.b, call.addend}))
    return GroupedProduct::apply(call.a, call.b, or_none(call.addend), call, &offs);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  return dispatch_grouped(call, offs);
}

}  // namespace

Tensor gradient_of_matrices(const Tensor& a, const Tensor& grad, const Tensor& offs,
                            bool transposed, const CallOptions& options) {
  if (!transposed) return dispatch_grouped({.a = a.t(), .b = grad, .options = options}, offs);
  return dispatch_grouped({.a = grad.t(), .b = a, .options = options}, offs).transpose(1, 2);
}

TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_grouped_product", &with_grouped_schema<differentiate_groups>);
}

}  // namespace tcmm::ops
