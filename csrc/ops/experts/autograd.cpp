// The layer is three nodes, so that autograd can free the pre-activations z before the largest
// gradient is computed, and z's gradient before the input's.
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "ops/autograd/function.h"
#include "ops/experts/by_aten.h"
#include "ops/experts/layer.h"
#include "ops/grouped/product.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

/// The gradient of an (E, out, in) weight, in its layout.
Tensor gradient_of_experts(const Tensor& weight, const Tensor& input, const Tensor& grad,
                           const Tensor& offs, const CallOptions& options) {
  return gradient_of_matrices(grad, input, offs, has_transposed_matrices(weight), options);
}

/// From the tokens to their copies, which the next node makes for itself. So this one's result has
/// only their shape.
class ExpertsCopies : public torch::autograd::Function<ExpertsCopies> {
 public:
  static constexpr bool is_traceable = true;

  static Tensor forward(AutogradContext* context, const Tensor& x, const RoutedExperts& layer) {
    context->save_for_backward({layer.rows});
    return x.new_empty_strided_symint({layer.rows.sym_numel(), x.sym_size(1)}, {0, 0});
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return {dispatch_sum(grads[0], context->get_saved_variables()[0]), {}};
  }
};

/// From the copies to z. The activation has no gradient of its own, and leaves by `activated`.
class ExpertsUp : public torch::autograd::Function<ExpertsUp> {
 public:
  static constexpr bool is_traceable = true;

  static Tensor forward(AutogradContext* context, const Tensor& /*copies*/,
                        const Tensor& gate_up_weight, const RoutedExperts& layer,
                        Tensor* activated) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    context->save_for_backward({gate_up_weight.requires_grad() ? layer.x : Tensor(), gate_up_weight,
                                layer.offs, layer.rows});
    save_options(*context, layer.options);
    Tensor z;
    std::tie(*activated, z) = layer.gate(/*keep=*/true);
    return z;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto [x, weight, offs, rows] = std::tie(saved[0], saved[1], saved[2], saved[3]);
    const CallOptions options = saved_options(*context);
    variable_list result(4);
    if (context->needs_input_grad(1))
      result[1] = gradient_of_experts(weight, dispatch_spread(x, rows), grads[0], offs, options);
    if (context->needs_input_grad(0))
      result[0] = dispatch_grouped({.a = grads[0], .b = weight, .options = options}, offs);
    return result;
  }
};

/// From z to the output. The routing weight's gradient is the dot product of the activation and its
/// unweighted gradient, so the down product's result need not be saved.
class ExpertsDown : public torch::autograd::Function<ExpertsDown> {
 public:
  static constexpr bool is_traceable = true;

  static Tensor forward(AutogradContext* context, const Tensor& z, const Tensor& down_weight,
                        const Tensor& weight, const RoutedExperts& layer, const Tensor* activated) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    context->save_for_backward({z, down_weight, weight, layer.offs, layer.rows});
    context->saved_data["activation"] = std::string(layer.activation);
    save_options(*context, layer.options);
    return layer.finish(*activated);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto [z, down_weight, weight, offs, rows] =
        std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    const std::string_view activation = context->saved_data["activation"].toStringView();
    const CallOptions options = saved_options(*context);

    const Tensor grad = dispatch_spread(grads[0], rows);
    Tensor inner = dispatch_grouped({.a = grad, .b = down_weight, .options = options}, offs);
    variable_list result(5);
    // Only ATen's form can be differentiated again.
    std::tie(result[0], inner, result[2]) =
        c10::GradMode::is_enabled()
            ? slopes_by_aten(inner, z, rows, weight, parse_activation(activation))
            : dispatch_slopes(inner, z, rows, weight, activation);
    if (context->needs_input_grad(1))
      result[1] = gradient_of_experts(down_weight, inner, grad, offs, options);
    return result;
  }
};

/// `_spread_rows` and `_sum_rows` are each other's gradients.
template <bool kSpreads>
class MoveRows : public torch::autograd::Function<MoveRows<kSpreads>> {
 public:
  static constexpr bool is_traceable = true;

  static Tensor differentiate(const Tensor& in, const Tensor& rows, const OptionalTensor& weight) {
    if (records_gradients("experts", {in, or_undefined(weight)}))
      return MoveRows::apply(in, weight, &rows);
    return move(in, rows, or_undefined(weight));
  }

  static Tensor forward(AutogradContext* context, const Tensor& in, const OptionalTensor& weight,
                        const Tensor* rows) {
    context->save_for_backward(
        {weight && weight->requires_grad() ? in : Tensor(), *rows, or_undefined(weight)});
    return move(in, *rows, or_undefined(weight));
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto [in, rows, weight] = std::tie(saved[0], saved[1], saved[2]);
    variable_list result(3);
    if (context->needs_input_grad(0))
      result[0] = (kSpreads ? dispatch_sum : dispatch_spread)(grads[0], rows, weight);
    if (weight.defined() && context->needs_input_grad(1))
      result[1] = kSpreads ? dots_by_aten(in, grads[0], rows) : dots_by_aten(grads[0], in, rows);
    return result;
  }

 private:
  static Tensor move(const Tensor& in, const Tensor& rows, const Tensor& weight) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return (kSpreads ? dispatch_spread : dispatch_sum)(in, rows, weight);
  }
};

}  // namespace

Tensor RoutedExperts::with_history() const {
  Tensor activated;
  const Tensor z =
      ExpertsUp::apply(ExpertsCopies::apply(x, *this), gate_up_weight, *this, &activated);
  return ExpertsDown::apply(z, down_weight, weight, *this, &activated);
}

TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_spread_rows", &MoveRows<true>::differentiate);
  library.impl("_sum_rows", &MoveRows<false>::differentiate);
  for (const char* name : {"_route", "_experts", "_expert_gate", "_expert_slopes"})
    library.impl(name, torch::autograd::autogradNotImplementedFallback());
}

}  // namespace tcmm::ops
