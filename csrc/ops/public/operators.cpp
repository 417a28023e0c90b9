// The public operators. They hold only shape logic, and lower to the primitives.
#include <ATen/ops/_unsafe_view.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/check/check.h"
#include "ops/check/memory.h"
#include "ops/primitives/primitives.h"

namespace tcmm::ops {
namespace {

Tensor evaluate(const Call& call) {
  // Checked here too, so that an error names the arguments and shapes that the user passed.
  const Checked checked = check(call);
  if (!call.has_vector()) return dispatch(call);
  const Tensor result = dispatch(call.with_matrices());
  // A view that autograd does not track keeps later in-place operations cheap, but also hides them
  // from the version check. That matters only with an activation, whose backward pass may read the
  // result.
  return call.activation ? result.view_symint(checked.shape)
                         : at::_unsafe_view_symint(result, checked.shape);
}

/// Overwrites the addend of a checked call with its result.
void evaluate_in_place(const Call& call) {
  const Call matrices = call.with_matrices();
  const auto& [precision, kernel, batch_invariant] = call.options;
  product_into_operator().call(matrices.addend, matrices.a, matrices.b, call.beta, call.alpha,
                               precision, kernel, batch_invariant);
}

/// The same, for torch.func.functionalize, which can rewrite only ATen's in-place operators.
void evaluate_and_copy(const Call& call) { call.addend.copy_(evaluate(call)); }

Tensor matmul(const Tensor& a, const Tensor& b, OptionalDtype out_dtype, OptionalName precision,
              OptionalName kernel, OptionalFlag batch_invariant) {
  return evaluate(
      {.a = a, .b = b, .out_dtype = out_dtype, .options = {precision, kernel, batch_invariant}});
}

template <void (&kOverwrite)(const Call&)>
Tensor& matmul_out(const Tensor& a, const Tensor& b, OptionalName precision, OptionalName kernel,
                   OptionalFlag batch_invariant, Tensor& out) {
  check_dense(out, "out");
  const CallOptions options{precision, kernel, batch_invariant};
  const Call call{.a = a, .b = b, .out_dtype = out.scalar_type(), .options = options};
  const Checked checked = check(call);
  check_placement(out, "out", call);
  if (c10::GradMode::is_enabled() &&
      (a.requires_grad() || b.requires_grad() || out.requires_grad())) {
    refuse(
        "matmul with out= does not support automatic differentiation, but an argument requires "
        "grad; drop out=, or call it under torch.no_grad()");
  }
  resize_destination(out, call, checked);
  kOverwrite(update_of(out, a, b, /*beta=*/0, /*alpha=*/1, options));
  return out;
}

Tensor addmm(const Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha, OptionalDtype out_dtype, OptionalName precision,
             OptionalName kernel, OptionalFlag batch_invariant) {
  check_dense(c, "c");
  return evaluate({.a = a,
                   .b = b,
                   .addend = c,
                   .beta = beta,
                   .alpha = alpha,
                   .out_dtype = out_dtype,
                   .options = {precision, kernel, batch_invariant}});
}

template <void (&kOverwrite)(const Call&)>
Tensor& addmm_in_place(Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
                       const Scalar& alpha, OptionalName precision, OptionalName kernel,
                       OptionalFlag batch_invariant) {
  check_dense(c, "c");
  const Call call = update_of(c, a, b, beta, alpha, {precision, kernel, batch_invariant});
  check_destination(c, "c", call, check(call));
  kOverwrite(call);
  return c;
}

Tensor linear(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
              const OptionalTensor& residual, OptionalName activation, OptionalDtype out_dtype,
              OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant) {
  return evaluate({.a = x,
                   .b = transposed_weight(x, weight, "weight"),
                   .addend = or_undefined(bias),
                   .residual = or_undefined(residual),
                   .activation = activation,
                   .out_dtype = out_dtype,
                   .options = {precision, kernel, batch_invariant},
                   .names = {.a = "x", .b = "weight", .addend = "bias"}});
}

Tensor gated_linear(const Tensor& x, const Tensor& gate_weight, const Tensor& up_weight,
                    std::string_view activation, OptionalDtype out_dtype, OptionalName precision,
                    OptionalName kernel, OptionalFlag batch_invariant) {
  const Call call{.a = x,
                  .b = transposed_weight(x, gate_weight, "gate_weight"),
                  .up = transposed_weight(x, up_weight, "up_weight"),
                  .activation = activation,
                  .out_dtype = out_dtype,
                  .options = {precision, kernel, batch_invariant},
                  .names = {.a = "x", .b = "gate_weight", .up = "up_weight"}};
  if (!same_shape(gate_weight.sym_sizes(), up_weight.sym_sizes())) {
    refuse("gate_weight and up_weight must have the same shape, but have ", gate_weight.sym_sizes(),
           " and ", up_weight.sym_sizes());
  }
  return evaluate(call);
}

}  // namespace

TORCH_LIBRARY_IMPL(tcmm, CompositeImplicitAutograd, library) {
  library.impl("matmul", TORCH_FN(matmul));
  library.impl("matmul.out", TORCH_FN(matmul_out<evaluate_in_place>));
  library.impl("addmm", TORCH_FN(addmm));
  library.impl("addmm_", TORCH_FN(addmm_in_place<evaluate_in_place>));
  library.impl("linear", TORCH_FN(linear));
  library.impl("gated_linear", TORCH_FN(gated_linear));
}

TORCH_LIBRARY_IMPL(tcmm, Functionalize, library) {
  library.impl("matmul.out", &matmul_out<evaluate_and_copy>);
  library.impl("addmm_", &addmm_in_place<evaluate_and_copy>);
}

}  // namespace tcmm::ops
