// `experts`, and the primitives of the whole layer and of its first product.
#include "ops/experts/layer.h"

#include <ATen/ops/mul.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/activation.h"
#include "ops/autograd/function.h"
#include "ops/backend/cuda.h"
#include "ops/backend/settings.h"
#include "ops/check/memory.h"
#include "ops/experts/few_tokens.h"
#include "ops/experts/rows.h"
#include "ops/grouped/product.h"
#include "ops/primitives/primitives.h"
#include "plan/grouped/choice.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

/// The product of each token and every expert's gate and `up`, which checks both tensors.
Checked check_gate(const Tensor& x, const Tensor& gate_up_weight, std::string_view activation,
                   const CallOptions& options) {
  check_dense(x, "x");
  check_dense(gate_up_weight, "gate_up_weight");
  if (x.dim() != 2 || gate_up_weight.dim() != 3 ||
      !expect_equal(gate_up_weight.sym_size(1) % 2, 0)) {
    refuse("x of shape ", x.sym_sizes(), " and gate_up_weight of shape ",
           gate_up_weight.sym_sizes(), " must be [tokens, width] and [experts, 2 * inner, width]");
  }
  if (!x.is_floating_point())
    refuse("experts need floating-point inputs, but x is ", dtype_name(x.scalar_type()));
  return check({.a = x,
                .b = gate_up_weight.transpose(1, 2),
                .activation = activation,
                .options = options,
                .names = {.a = "x", .b = "gate_up_weight.mT"}});
}

/// It spreads the tokens itself. Otherwise a compiler would see that the backward pass spreads them
/// again, and save the copies instead.
std::tuple<Tensor, Tensor> expert_gate(const Tensor& x, const Tensor& gate_up_weight,
                                       const Tensor& offs, const Tensor& rows,
                                       std::string_view activation, bool keep,
                                       OptionalName precision, OptionalName kernel,
                                       OptionalFlag batch_invariant) {
  const CallOptions options{precision, kernel, batch_invariant};
  const Checked gate = check_gate(x, gate_up_weight, activation, options);
  Call call{.a = dispatch_spread(x, rows), .b = gate_up_weight.transpose(1, 2), .options = options};
  const Checked checked = check_grouped(call, offs);
  const c10::SymInt inner = checked.shape[1] / 2;
  Tensor activated = x.new_empty_symint({checked.shape[0], inner});
  const bool fuses = x.is_cuda() && can_gate_groups(to_dtype(x.scalar_type()), inner.expect_int(),
                                                    resolve_options(gate.options, x.scalar_type()),
                                                    usable_gpu(x.get_device()));
  const Tensor z = keep || !fuses ? x.new_empty_symint(checked.shape) : Tensor();
  const auto halves = [](const Tensor& whole) {
    return whole.defined() ? whole.tensor_split(2, -1) : std::vector<Tensor>(2);
  };
  if (fuses) {
    const std::vector<Tensor> weights = halves(call.b);
    const std::vector<Tensor> kept = halves(z);
    call.b = weights[0];
    call.up = weights[1];
    call.activation = activation;
    compute_grouped(call, gate, offs, {activated, kept[0], kept[1]});
  } else if (!x.is_meta()) {
    compute_grouped(call, checked, offs, {z});
    const std::vector<Tensor> factors = halves(z);
    at::mul_out(activated, activate(gate.activation, factors[0]), factors[1]);
  }
  return {activated, keep ? z : x.new_empty({0})};
}

Checked check_layer(const ExpertLayer& layer) {
  const auto& [x, gate_up_weight, down_weight, index, weight, activation, options] = layer;
  Checked gate = check_gate(x, gate_up_weight, activation, options);
  const Call tokens{.a = x, .b = x, .names = {.a = "x", .b = "x"}};
  check_placement(down_weight, "down_weight", tokens);
  const c10::SymDimVector down_shape{gate.shape[0], x.sym_size(1), gate.shape[2] / 2};
  if (!same_shape(down_weight.sym_sizes(), down_shape)) {
    refuse("down_weight of shape ", down_weight.sym_sizes(), " must be ",
           c10::SymIntArrayRef(down_shape));
  }
  if (down_weight.scalar_type() != x.scalar_type()) {
    refuse("down_weight is ", dtype_name(down_weight.scalar_type()),
           ", but must have the dtype of x");
  }
  check_placement(index, "index", tokens);
  check_expert_index(index);
  if (!expect_equal(index.sym_size(0), x.sym_size(0)))
    refuse("index of shape ", index.sym_sizes(), " must have a row for each of x's ",
           x.sym_size(0));
  check_routing_weight(weight, index, x);
  return gate;
}

RoutedExperts routed(const ExpertLayer& layer) {
  const auto [offs, rows] = dispatch_route(layer.index, layer.down_weight.sym_size(0));
  return {layer, offs, rows};
}

/// One primitive, so that a traced program need not know how many tokens it will get.
Tensor infer(const ExpertLayer& layer) {
  const Checked gate = check_layer(layer);
  if (Tensor out = run_on_few_tokens(layer, gate); out.defined()) return out;
  const RoutedExperts sorted = routed(layer);
  return sorted.finish(std::get<0>(sorted.gate(/*keep=*/false)));
}

template <Tensor (*kFunction)(const ExpertLayer&)>
Tensor with_layer_schema(const Tensor& x, const Tensor& gate_up_weight, const Tensor& down_weight,
                         const Tensor& index, const Tensor& weight, std::string_view activation,
                         OptionalName precision, OptionalName kernel,
                         OptionalFlag batch_invariant) {
  return kFunction({x,
                    gate_up_weight,
                    down_weight,
                    index,
                    weight,
                    activation,
                    {precision, kernel, batch_invariant}});
}

Tensor experts_operator(const ExpertLayer& layer) {
  const auto& [x, gate_up_weight, down_weight, index, weight, activation, options] = layer;
  check_layer(layer);  // A sparse or nested tensor would never reach the primitive's own check.
  if (records_gradients("experts", {x, gate_up_weight, down_weight, weight}))
    return routed(layer).with_history();
  static const auto handle = find_operator<decltype(with_layer_schema<infer>)>("tcmm::_experts");
  return handle.call(x, gate_up_weight, down_weight, index, weight, activation, options.precision,
                     options.kernel, options.batch_invariant);
}

void register_layer_kernels(torch::Library& library) {
  library.impl("_experts", &with_layer_schema<infer>);
  library.impl("_expert_gate", &expert_gate);
}

}  // namespace

std::tuple<Tensor, Tensor> RoutedExperts::gate(bool keep) const {
  static const auto handle = find_operator<decltype(expert_gate)>("tcmm::_expert_gate");
  return handle.call(x, gate_up_weight, offs, rows, activation, keep, options.precision,
                     options.kernel, options.batch_invariant);
}

Tensor RoutedExperts::finish(const Tensor& activated) const {
  const Call down{.a = activated, .b = down_weight.transpose(1, 2), .options = options};
  return dispatch_sum(dispatch_grouped(down, offs), rows, weight);
}

TORCH_LIBRARY_IMPL(tcmm, CompositeImplicitAutograd, library) {
  library.impl("experts", &with_layer_schema<experts_operator>);
}
TORCH_LIBRARY_IMPL(tcmm, CPU, library) { register_layer_kernels(library); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { register_layer_kernels(library); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { register_layer_kernels(library); }

}  // namespace tcmm::ops
