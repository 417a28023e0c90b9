// `experts`, and the primitive of its first product.
#include "ops/experts/layer.h"

#include <ATen/ops/mul.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/activation.h"
#include "ops/autograd/function.h"
#include "ops/backend/cuda.h"
#include "ops/backend/settings.h"
#include "ops/check/memory.h"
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

Tensor experts_operator(const Tensor& x, const Tensor& gate_up_weight, const Tensor& down_weight,
                        const Tensor& index, const Tensor& weight, std::string_view activation,
                        OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant) {
  const CallOptions options{precision, kernel, batch_invariant};
  const Checked gate = check_gate(x, gate_up_weight, activation, options);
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
  const bool records = records_gradients("experts", {x, gate_up_weight, down_weight, weight});

  const auto [offs, rows] = dispatch_route(index, gate.shape[0]);
  const RoutedExperts layer{x,    gate_up_weight, down_weight, weight,
                            offs, rows,           activation,  options};
  return records ? layer.with_history() : layer.finish(std::get<0>(layer.gate(/*keep=*/false)));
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
  library.impl("experts", TORCH_FN(experts_operator));
}
TORCH_LIBRARY_IMPL(tcmm, CPU, library) { library.impl("_expert_gate", &expert_gate); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { library.impl("_expert_gate", &expert_gate); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { library.impl("_expert_gate", &expert_gate); }

}  // namespace tcmm::ops
