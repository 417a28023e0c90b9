#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string_view>
#include <vector>

#include "ops/call.h"
#include "ops/check/check.h"

// ATen's products, and how their arguments make a Call.
namespace tcmm::ops {

/// An ATen operator with all its overloads: in place, `out`, `dtype` and `dtype_out`.
struct AtenProduct {
  enum class Kind : uint8_t {
    Product,
    ConjugateProduct,
    BatchSum,
    Linear,
    Grouped,
    Int32Product,
    Scaled,
    ScaledByRecipe,
    Uncovered,  ///< Always PyTorch's. It is redirected only to be recorded, and to warn
  };

  const char* name;
  Kind kind = Kind::Product;
  int64_t a_rank = 0;  ///< 0 if any rank will do
  int64_t b_rank = 0;
};

/// One overload, and where its arguments are.
struct Form {
  using Arguments = c10::ArrayRef<c10::IValue>;

  AtenProduct product;
  c10::OperatorHandle handle;
  bool in_place;
  std::optional<int> beta = position("beta");
  std::optional<int> alpha = position("alpha");
  std::optional<int> use_gelu = position("use_gelu");
  std::optional<int> bias = position("bias");
  std::optional<int> out_dtype = position("out_dtype");
  std::optional<int> out = in_place ? 0 : position("out");
  std::optional<c10::SafeKernelFunction> aten_kernel = std::nullopt;

  std::optional<int> position(std::string_view name) const {
    return handle.schema().argumentIndexWithName(name);
  }

  Call call(Arguments arguments) const;

  /// The ends of a grouped product's groups, if it has any.
  static Tensor offs(Arguments arguments) {
    return or_undefined(arguments[2].toOptional<Tensor>());
  }

  /// The tensor that the result is written to, or an undefined one if it is to be new.
  Tensor destination(Arguments arguments) const {
    return out ? arguments[*out].toTensor() : Tensor();
  }

  /// `given`, checked and resized, or a new tensor if that is undefined.
  Tensor result(const Tensor& given, const Call& call, const Checked& checked) const;

  /// ATen's products, unlike tcmm's, have fixed ranks and do not broadcast their batches.
  void check_ranks(const Call& call) const;
};

/// Every form that this version of PyTorch has. They outlive each override, since another thread
/// may still be inside a kernel when the override ends.
std::vector<Form>& aten_forms();

}  // namespace tcmm::ops
