#include "ops/autograd/derivatives.h"

#include <ATen/OpMathType.h>

#include "ops/activation.h"
#include "ops/autograd/gate_backward.h"
#include "ops/autograd/unwatched.h"
#include "ops/backend/settings.h"
#include "ops/check/check.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/sibling_products.h"
#include "plan/names.h"

namespace tcmm::ops {
namespace {

Tensor plus(const Tensor& left, const Tensor& right) {
  if (!left.defined()) return right;
  return right.defined() ? left.add(right) : left;
}

Tensor cast(const Tensor& tensor, ScalarType dtype) {
  return tensor.defined() && tensor.scalar_type() != dtype ? tensor.to(dtype) : tensor;
}

/// Reading a symbolic value would tie a traced graph to it.
bool is_known_to_be(const Scalar& scalar, double value) {
  return !scalar.isSymbolic() && scalar.toComplexDouble() == value;
}

Tensor conjugate_transpose(const Tensor& matrix) {
  return matrix.is_complex() ? matrix.conj().transpose(-2, -1) : matrix.transpose(-2, -1);
}

GateGradients gate_gradients(Activation activation, const Tensor& grad, const Tensor& z,
                             const Tensor& up) {
  if (auto fused = fused_gate_gradients(activation, grad, z, up)) return *std::move(fused);
  Tensor up_grad = grad.mul(activate(activation, z));
  return {times_slope(activation, grad.mul(up), z), std::move(up_grad)};
}

Activation activation_named(OptionalName name) {
  return name ? parse_activation(*name) : Activation::None;
}

GradientForm gradient_form(const Tensor& operand, const Tensor& out) {
  if (!operand.defined()) return {};
  GradientForm form{
      .batch_rank = operand.dim() - 2,
      .column_major = is_one(operand.sym_stride(-2)) && !is_one(operand.sym_stride(-1))};
  const int64_t missing = out.dim() - operand.dim();
  for (int64_t dim = 0; dim < out.dim() - 2; ++dim) {
    if (dim < missing || (is_one(operand.sym_size(dim - missing)) && !is_one(out.sym_size(dim)))) {
      form.summed_dims |= int64_t{1} << dim;
    }
  }
  return form;
}

/// Stacks the matrices along the summed dimensions into taller ones, as a view if the strides
/// allow.
Tensor stack_rows(Tensor matrices, int64_t batch_rank, const GradientForm& form) {
  while (matrices.dim() < batch_rank + 2) matrices = matrices.unsqueeze(0);
  c10::DimVector order;
  c10::DimVector stacked;
  c10::SymDimVector shape;
  c10::SymInt rows = matrices.sym_size(-2);
  for (int64_t dim = 0; dim < batch_rank; ++dim) {
    const bool summed = (form.summed_dims >> dim & 1) != 0;
    (summed ? stacked : order).push_back(dim);
    if (summed) rows *= matrices.sym_size(dim);
    if (dim >= batch_rank - form.batch_rank) shape.push_back(summed ? 1 : matrices.sym_size(dim));
  }
  order.append(stacked);
  order.append({batch_rank, batch_rank + 1});
  shape.append({rows, matrices.sym_size(-1)});
  return (std::ranges::is_sorted(order) ? matrices : matrices.permute(order)).reshape_symint(shape);
}

/// Makes `call` give an operand's gradient in that operand's shape, and transposed if the operand
/// is column-major. Batch dimensions that the operand was broadcast over are folded into K, so that
/// they are summed in the accumulators and never stored.
Call in_form(Call call, const GradientForm& form) {
  if (form.summed_dims != 0) {
    const int64_t batch_rank = std::max(call.a.dim(), call.b.dim()) - 2;
    call.a = stack_rows(call.a.transpose(-2, -1), batch_rank, form).transpose(-2, -1);
    call.b = stack_rows(call.b, batch_rank, form);
  }
  if (!form.column_major) return call;
  std::swap(call.a, call.b);
  for (Tensor* matrix : {&call.a, &call.b, &call.addend}) {
    if (matrix->defined()) *matrix = matrix->transpose(-2, -1);
  }
  return call;
}

Tensor in_layout(const Tensor& result, const GradientForm& form) {
  return form.column_major ? result.transpose(-2, -1) : result;
}

/// Only fp8 gains from computing both gradients as siblings, which have no derivative.
bool suit_siblings(const Recipe& recipe, std::initializer_list<Tensor> tensors) {
  const auto is_plain = [](const Tensor& tensor) {
    return !tensor.defined() || is_plain_cuda(tensor);
  };
  const Options options = resolve_options(parse_options({recipe.precision}), recipe.input_dtype);
  return options.precision == Precision::Fp8 && is_known_to_be(recipe.alpha, 1) &&
         !is_thread_watched() && std::ranges::all_of(tensors, is_plain);
}

/// Backpropagates the gradient of `out` through the epilogue. Returns the gradients of z and of a @
/// up.
std::pair<Tensor, Tensor> through_epilogue(const Recipe& recipe, const ForwardValues& values,
                                           const Outputs& grads) {
  Tensor grad = grads.out;
  Tensor up_grad = grads.up_product;
  if (grad.defined() && values.preactivation.defined()) {
    const Activation activation = activation_named(recipe.activation);
    grad = cast(grad, recipe.input_dtype);
    if (values.up_product.defined()) {
      const GateGradients gate =
          gate_gradients(activation, grad, values.preactivation, values.up_product);
      grad = gate.z;
      up_grad = plus(up_grad, gate.up);
    } else {
      grad = times_slope(activation, grad, values.preactivation);
    }
  }
  return {plus(grad, grads.preactivation), up_grad};
}

}  // namespace

Recipe::Recipe(const Call& call, const Tensor& out)
    : beta(call.beta),
      alpha(call.alpha),
      input_dtype(call.a.scalar_type()),
      activation(call.activation),
      precision(call.options.precision),
      kernel(call.options.kernel),
      batch_invariant(call.options.batch_invariant),
      a(gradient_form(call.a, out)),
      b(gradient_form(call.b, out)),
      up(gradient_form(call.up, out)) {}

PerInput<Tensor> input_gradients(const Recipe& recipe, const ForwardValues& values,
                                 const Outputs& grads, const PerInput<bool>& wanted) {
  PerInput<Tensor> result;
  if (wanted[kResidual]) result[kResidual] = grads.out;
  const auto [z_grad, up_grad] = through_epilogue(recipe, values, grads);
  if (wanted[kAddend] && z_grad.defined()) {
    result[kAddend] = is_known_to_be(recipe.beta, 1) ? z_grad : z_grad.mul(recipe.beta.conj());
  }

  const CallOptions options{recipe.precision, recipe.kernel, recipe.batch_invariant};
  // Backpropagates through one product, a @ b or a @ up, into the gradients of its two operands.
  const auto through_product = [&](const Tensor& grad, const Scalar& alpha, Input right,
                                   const Tensor& right_value, const GradientForm& right_form) {
    if (!grad.defined() || !(wanted[kA] || wanted[right])) return;
    const Tensor rounded = cast(grad, recipe.input_dtype);
    const auto of_left = [&] {
      return in_form({.a = rounded,
                      .b = conjugate_transpose(right_value),
                      .addend = result[kA],
                      .alpha = alpha,
                      .options = options},
                     recipe.a);
    };
    const auto of_right = [&] {
      return in_form(
          {.a = conjugate_transpose(values.a), .b = rounded, .alpha = alpha, .options = options},
          right_form);
    };
    if (wanted[kA] && wanted[right] &&
        suit_siblings(recipe, {rounded, values.a, right_value, result[kA]})) {
      const std::vector<Tensor> both = dispatch_siblings(std::array{of_left(), of_right()});
      result[kA] = in_layout(both[0], recipe.a);
      result[right] = in_layout(both[1], right_form);
      return;
    }
    if (wanted[kA]) result[kA] = in_layout(dispatch(of_left()), recipe.a);
    if (wanted[right]) result[right] = in_layout(dispatch(of_right()), right_form);
  };
  through_product(z_grad, recipe.alpha.conj(), kB, values.b, recipe.b);
  through_product(up_grad, 1, kUp, values.up, recipe.up);
  return result;
}

Outputs output_tangents(const Call& call, const ForwardValues& values,
                        const PerInput<Tensor>& tangents) {
  // Like the values, the tangents are rounded once, by the caller.
  const ScalarType dtype = at::toOpMathType(call.a.scalar_type());
  const auto add_product = [&](const Tensor& sum, const Tensor& a, const Tensor& b,
                               const Scalar& alpha) {
    if (!a.defined() || !b.defined()) return sum;
    return dispatch({.a = a,
                     .b = b,
                     .addend = sum,
                     .alpha = alpha,
                     .out_dtype = dtype,
                     .options = call.options});
  };

  Tensor z;
  if (tangents[kAddend].defined() && !is_known_to_be(call.beta, 0)) {
    z = cast(tangents[kAddend], dtype).mul(call.beta);
  }
  z = add_product(z, tangents[kA], values.b, call.alpha);
  z = add_product(z, values.a, tangents[kB], call.alpha);
  Tensor up = add_product({}, tangents[kA], values.up, 1);
  up = add_product(up, values.a, tangents[kUp], 1);

  const Activation activation = activation_named(call.activation);
  const Tensor preactivation = cast(values.preactivation, dtype);
  Tensor out;
  if (z.defined()) {
    out = preactivation.defined()
              ? times_slope(activation, z.expand_as(preactivation), preactivation)
              : z;
    if (values.up_product.defined()) out = out.mul(values.up_product);
  }
  if (up.defined()) out = plus(out, up.mul(activate(activation, preactivation)));
  // A tangent is updated in place with its primal, so the output must not share the residual's.
  const Tensor& residual = tangents[kResidual];
  return {out.defined() || !residual.defined() ? plus(out, residual) : residual.clone(), z, up};
}

}  // namespace tcmm::ops
