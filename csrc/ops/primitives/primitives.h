#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <tuple>

#include "ops/call.h"
#include "ops/check/check.h"

// The private operators that the public ones lower to. Their operands are matrices, or batches of
// matrices that broadcast. library.cpp has the schemas.
namespace tcmm::ops {

/// out, z and a @ up. Each of the last two is empty unless it exists and `keep` asks for it.
using FusedResult = std::tuple<Tensor, Tensor, Tensor>;

using ProductSignature = Tensor(const Tensor& a, const Tensor& b, const OptionalTensor& c,
                                const Scalar& beta, const Scalar& alpha, OptionalFlag wide,
                                OptionalName precision, OptionalName kernel,
                                OptionalFlag batch_invariant);

using ProductIntoSignature = void(const Tensor& c, const Tensor& a, const Tensor& b,
                                  const Scalar& beta, const Scalar& alpha, OptionalName precision,
                                  OptionalName kernel, OptionalFlag batch_invariant);

using FusedSignature = FusedResult(const Tensor& a, const Tensor& b, const OptionalTensor& up,
                                   const OptionalTensor& bias, const OptionalTensor& residual,
                                   OptionalName activation, bool keep, OptionalFlag wide,
                                   OptionalName precision, OptionalName kernel,
                                   OptionalFlag batch_invariant);

template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload).typed<Signature>();
}

const c10::TypedOperatorHandle<ProductSignature>& product_operator();
const c10::TypedOperatorHandle<ProductIntoSignature>& product_into_operator();
const c10::TypedOperatorHandle<FusedSignature>& fused_operator();

/// `check`, for a primitive.
Checked check_matrices(const Call& call);

/// The Call that the arguments of `_product` stand for.
Call product_call(const Tensor& a, const Tensor& b, const OptionalTensor& c, const Scalar& beta,
                  const Scalar& alpha, OptionalFlag wide, const CallOptions& options);

/// The Call that the arguments of `_fused` stand for.
Call fused_call(const Tensor& a, const Tensor& b, const OptionalTensor& up,
                const OptionalTensor& bias, const OptionalTensor& residual, OptionalName activation,
                OptionalFlag wide, const CallOptions& options);

/// Runs a call on matrices, with a valid out_dtype, as the simplest primitive that can express it.
Tensor dispatch(const Call& call);

}  // namespace tcmm::ops
