// The input's gradient is another packed product, so no expanded weight outlives a call.
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "ops/activation.h"
#include "ops/autograd/function.h"
#include "ops/packed/product.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

Tensor below_autograd(const PackedCall& call) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return dispatch_packed(call);
}

class PackedProduct : public torch::autograd::Function<PackedProduct> {
 public:
  static constexpr bool is_traceable = true;

  /// The tensors come apart from `call` too, so that autograd sees them.
  static Tensor forward(AutogradContext* context, const Tensor& /*x*/, const OptionalTensor& bias,
                        const PackedCall& call) {
    const PackedTensors& weight = call.weight;
    context->save_for_backward({weight.codes, weight.scales});
    save_options(*context, call.options);
    auto& saved = context->saved_data;
    saved["format"] = std::string(weight.format);
    saved["out_features"] = weight.out_features;
    saved["in_features"] = weight.in_features;
    saved["group_size"] = weight.group_size;
    saved["layout"] = weight.layout;
    saved["transposed"] = call.transposed;
    saved["has_bias"] = bias.has_value();
    return below_autograd(call);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& saved = context->saved_data;
    const variable_list tensors = context->get_saved_variables();
    variable_list result(3);
    if (context->needs_input_grad(0)) {
      result[0] = dispatch_packed(
          {.x = grads[0],
           .weight = {tensors[0], tensors[1], saved["format"].toStringView(),
                      saved["out_features"].toInt(), saved["in_features"].toInt(),
                      saved["group_size"].toOptional<int64_t>(), saved["layout"].toInt()},
           .transposed = !saved["transposed"].toBool(),
           .options = saved_options(*context)});
    }
    // The autograd engine sums it over the rows.
    if (saved["has_bias"].toBool() && context->needs_input_grad(1)) result[1] = grads[0];
    return result;
  }
};

Tensor differentiate_packed(const PackedCall& call) {
  if (!records_gradients("a quantized layer", {call.x, call.bias})) return below_autograd(call);
  // The activation's derivative needs its input, which the kernel does not keep.
  PackedCall linear = call;
  linear.activation.reset();
  const Tensor z = PackedProduct::apply(call.x, or_none(call.bias), linear);
  return call.activation ? activate(parse_activation(*call.activation), z) : z;
}

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, Autograd, library) {
  library.impl("_packed_product", &with_packed_schema<differentiate_packed>);
  library.impl("_joined_packed_product", torch::autograd::autogradNotImplementedFallback());
}

}  // namespace tcmm::ops
