#pragma once

#include <c10/util/DimVector.h>

#include <algorithm>
#include <string>

#include "core/epilogue.h"
#include "ops/call.h"
#include "ops/check/requested_options.h"

// Everything here refuses a bad argument by throwing a Refusal that names it.
namespace tcmm::ops {

/// What checking a Call finds out about it.
struct Checked {
  c10::SymDimVector shape;  ///< Of the result, by the rules of torch.matmul
  ScalarType out_dtype = at::kFloat;
  Coefficient alpha;
  Coefficient beta;
  bool reads_addend = false;
  Activation activation = Activation::None;
  RequestedOptions options;
};

/// Checks layouts, devices, dtypes, shapes and options. Sizes may be symbolic.
Checked check(const Call& call);

/// By the rules of torch.matmul.
c10::SymDimVector product_shape(const Call& call);

/// An undefined tensor passes.
void check_broadcasts(const Tensor& tensor, const char* name, c10::SymIntArrayRef shape);

/// Refuses None, and sparse and nested tensors, whose sizes and strides mean something else.
void check_dense(const Tensor& tensor, const char* name);

/// Checks that `tensor` is dense and on the operands' device.
void check_placement(const Tensor& tensor, const char* name, const Call& call);

/// `weight.T`, once it is known to fit `x`.
Tensor transposed_weight(const Tensor& x, const Tensor& weight, const char* name);

/// As in BLAS, the product is exactly zero if alpha or K is 0, even if the operands hold NaN.
inline bool adds_nothing(const Call& call, const Checked& checked) {
  return checked.alpha.is_zero() || call.a.size(-1) == 0;
}

RequestedOptions parse_options(const CallOptions& options);

/// Such as "bfloat16", for any of PyTorch's dtypes.
std::string dtype_name(ScalarType type);

Dtype to_dtype(ScalarType type);

/// The one output dtype that `input` allows besides itself, or `input` if there is none.
ScalarType wide_dtype(ScalarType input);

/// Whether two sizes are equal. If that depends on data, it is assumed and checked at run time.
inline bool expect_equal(const c10::SymInt& left, const c10::SymInt& right) {
  return left.sym_eq(right).expect_true(__FILE__, __LINE__);
}

inline bool same_shape(c10::SymIntArrayRef left, c10::SymIntArrayRef right) {
  return std::ranges::equal(left, right, expect_equal);
}

/// A size that depends on data counts as not 1, as it does for PyTorch's own broadcasting.
inline bool is_one(const c10::SymInt& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); }

}  // namespace tcmm::ops
