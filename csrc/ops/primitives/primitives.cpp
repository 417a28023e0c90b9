// The CPU, CUDA and Meta kernels of the primitives: check, allocate, compute.
#include "ops/primitives/primitives.h"

#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "core/error.h"
#include "ops/backend/backend.h"
#include "ops/check/memory.h"

namespace tcmm::ops {
namespace {

constexpr Backend kMetaBackend{
    [](c10::SymIntArrayRef shape, ScalarType dtype, const Tensor& like) {
      return at::empty_symint(shape, like.options().dtype(dtype));
    },
    [](const Call& /*call*/, const Checked& /*checked*/, const Outputs& /*outputs*/) {}};

OptionalDtype out_dtype_of(OptionalFlag wide, const Tensor& a) {
  if (!wide) return std::nullopt;
  return *wide ? wide_dtype(a.scalar_type()) : a.scalar_type();
}

template <const Backend& kBackend>
struct Kernels {
  static Tensor product(const Tensor& a, const Tensor& b, const OptionalTensor& c,
                        const Scalar& beta, const Scalar& alpha, OptionalFlag wide,
                        OptionalName precision, OptionalName kernel, OptionalFlag batch_invariant) {
    const Call call =
        product_call(a, b, c, beta, alpha, wide, {precision, kernel, batch_invariant});
    const Checked checked = check_matrices(call);
    Outputs outputs{kBackend.allocate(checked.shape, checked.out_dtype, a)};
    kBackend.compute(call, checked, outputs);
    return std::move(outputs.out);
  }

  static void product_into(const Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
                           const Scalar& alpha, OptionalName precision, OptionalName kernel,
                           OptionalFlag batch_invariant) {
    const Call call = update_of(c, a, b, beta, alpha, {precision, kernel, batch_invariant});
    const Checked checked = check_matrices(call);
    check_destination(c, "the output", call, checked);
    kBackend.compute(call, checked, {c});
  }

  static FusedResult fused(const Tensor& a, const Tensor& b, const OptionalTensor& up,
                           const OptionalTensor& bias, const OptionalTensor& residual,
                           OptionalName activation, bool keep, OptionalFlag wide,
                           OptionalName precision, OptionalName kernel,
                           OptionalFlag batch_invariant) {
    const Call call = fused_call(a, b, up, bias, residual, activation, wide,
                                 {precision, kernel, batch_invariant});
    const Checked checked = check_matrices(call);
    Outputs outputs{kBackend.allocate(checked.shape, checked.out_dtype, a)};
    if (keep) outputs.preactivation = kBackend.allocate(checked.shape, a.scalar_type(), a);
    if (keep && call.up.defined()) {
      outputs.up_product = kBackend.allocate(checked.shape, a.scalar_type(), a);
    }
    kBackend.compute(call, checked, outputs);

    const auto or_empty = [&](const Tensor& kept) {
      return kept.defined() ? kept : kBackend.allocate({0}, a.scalar_type(), a);
    };
    return {outputs.out, or_empty(outputs.preactivation), or_empty(outputs.up_product)};
  }

  // Plain function pointers let the three devices share one set of boxing wrappers.
  static void register_in(torch::Library& library) {
    library.impl("_product", &product);
    library.impl("_product_into", &product_into);
    library.impl("_fused", &fused);
  }
};

}  // namespace

const c10::TypedOperatorHandle<ProductSignature>& product_operator() {
  static const auto handle = find_operator<ProductSignature>("tcmm::_product");
  return handle;
}

const c10::TypedOperatorHandle<ProductIntoSignature>& product_into_operator() {
  static const auto handle = find_operator<ProductIntoSignature>("tcmm::_product_into");
  return handle;
}

const c10::TypedOperatorHandle<FusedSignature>& fused_operator() {
  static const auto handle = find_operator<FusedSignature>("tcmm::_fused");
  return handle;
}

Checked check_matrices(const Call& call) {
  Checked checked = check(call);
  if (call.has_vector()) {
    refuse("a primitive takes matrices, but got shapes ", call.a.sym_sizes(), " and ",
           call.b.sym_sizes(), "; the public operators take vectors too");
  }
  return checked;
}

Call product_call(const Tensor& a, const Tensor& b, const OptionalTensor& c, const Scalar& beta,
                  const Scalar& alpha, OptionalFlag wide, const CallOptions& options) {
  return {.a = a,
          .b = b,
          .addend = or_undefined(c),
          .beta = beta,
          .alpha = alpha,
          .out_dtype = out_dtype_of(wide, a),
          .options = options};
}

Call fused_call(const Tensor& a, const Tensor& b, const OptionalTensor& up,
                const OptionalTensor& bias, const OptionalTensor& residual, OptionalName activation,
                OptionalFlag wide, const CallOptions& options) {
  return {.a = a,
          .b = b,
          .up = or_undefined(up),
          .addend = or_undefined(bias),
          .residual = or_undefined(residual),
          .activation = activation,
          .out_dtype = out_dtype_of(wide, a),
          .options = options};
}

Tensor dispatch(const Call& call) {
  const auto& [precision, kernel, batch_invariant] = call.options;
  OptionalFlag wide;
  if (call.out_dtype) wide = *call.out_dtype != call.a.scalar_type();
  if (!call.activation && !call.up.defined() && !call.residual.defined()) {
    return product_operator().call(call.a, call.b, or_none(call.addend), call.beta, call.alpha,
                                   wide, precision, kernel, batch_invariant);
  }
  return std::get<0>(fused_operator().call(call.a, call.b, or_none(call.up), or_none(call.addend),
                                           or_none(call.residual), call.activation, /*keep=*/false,
                                           wide, precision, kernel, batch_invariant));
}

TORCH_LIBRARY_IMPL(tcmm, CPU, library) { Kernels<kCpuBackend>::register_in(library); }
TORCH_LIBRARY_IMPL(tcmm, CUDA, library) { Kernels<kCudaBackend>::register_in(library); }
TORCH_LIBRARY_IMPL(tcmm, Meta, library) { Kernels<kMetaBackend>::register_in(library); }

}  // namespace tcmm::ops
