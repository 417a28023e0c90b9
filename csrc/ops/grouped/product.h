#pragma once

#include "ops/backend/outcome.h"
#include "ops/call.h"
#include "ops/check/check.h"
#include "ops/primitives/primitives.h"

// A grouped product is a Call and `offs`, the ends of its groups. Its addend is a bias for each
// group. The shapes of `a` and `b` decide its form:
//
//     (T, K) by (G, K, N) gives (T, N)        ragged M
//     (M, T) by (T, N) gives (G, M, N)        ragged K
//     (G, M, K) by (K, T) gives (M, T)        the transpose of the first
namespace tcmm::ops {

/// Checks a call of any form. Sizes may be symbolic.
Checked check_grouped(const Call& call, const Tensor& offs);

/// Calls `run` with the call in one of the first two forms, and returns the result in the call's.
template <class Run>
Tensor with_ragged_rows(Call call, const Run& run) {
  if (call.a.dim() == 2) return run(call);
  call.a = std::exchange(call.b, call.a.transpose(1, 2)).t();
  const Tensor transposed = run(call);
  return transposed.defined() ? transposed.t() : transposed;
}

// The rest take only the first two forms.

/// Runs a checked call on its device. `outputs.out` is contiguous.
void compute_grouped(const Call& call, const Checked& checked, const Tensor& offs,
                     const Outputs& outputs);

/// Calls `_grouped_product`.
Tensor dispatch_grouped(const Call& call, const Tensor& offs);

/// Whether the matrices of a (G, K, N) operand are column-major.
inline bool has_transposed_matrices(const Tensor& b) {
  return TORCH_GUARD_OR_FALSE(b.sym_stride(1).sym_eq(1));
}

/// The gradient of the first form's `b`, in its layout, so that a parameter takes it with no copy.
Tensor gradient_of_matrices(const Tensor& a, const Tensor& grad, const Tensor& offs,
                            bool transposed, const CallOptions& options);

/// Adapts a function to the schema of `_grouped_product`.
template <Tensor (&kFunction)(const Call&, const Tensor&)>
Tensor with_grouped_schema(const Tensor& a, const Tensor& b, const Tensor& offs,
                           const OptionalTensor& bias, OptionalFlag wide, OptionalName precision,
                           OptionalName kernel, OptionalFlag batch_invariant) {
  return kFunction(
      product_call(a, b, bias, /*beta=*/1, /*alpha=*/1, wide, {precision, kernel, batch_invariant}),
      offs);
}

}  // namespace tcmm::ops
