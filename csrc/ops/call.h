#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/problem.h"
#include "tcmm/ops.h"

namespace tcmm::ops {

using at::Scalar;
using at::ScalarType;
using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using OptionalDtype = std::optional<ScalarType>;
using OptionalName = std::optional<std::string_view>;
using OptionalFlag = std::optional<bool>;

/// What error messages call the tensors of a Call.
struct ArgumentNames {
  const char* a = "a";
  const char* b = "b";
  const char* up = "up";
  const char* addend = "c";
  const char* residual = "residual";
};

/// Every operator is a case of this one formula. Tensors that it leaves out are undefined.
///
///     z   = alpha * (a @ b) + beta * addend
///     out = activation(z) * (a @ up) + residual
struct Call {
  Tensor a;
  Tensor b;
  Tensor up{};
  Tensor addend{};
  Tensor residual{};
  Scalar beta = 1;
  Scalar alpha = 1;
  OptionalName activation{};
  OptionalDtype out_dtype{};
  CallOptions options{};
  ArgumentNames names{};
  std::string_view sequel{};  ///< For recordings: what else its operator does with the product

  bool has_vector() const { return a.dim() == 1 || b.dim() == 1; }

  /// A vector operand drops a dimension from the result. This restores it, with size 1, in a tensor
  /// that is shaped like the result.
  Tensor like_matrix_result(Tensor tensor) const {
    if (tensor.defined() && b.dim() == 1) tensor = tensor.unsqueeze(-1);
    if (tensor.defined() && a.dim() == 1 && tensor.dim() > 0) tensor = tensor.unsqueeze(-2);
    return tensor;
  }

  /// The same call with a vector `a` as one row, and a vector `b` as one column.
  Call with_matrices() const {
    Call call = *this;
    call.addend = like_matrix_result(addend);
    call.residual = like_matrix_result(residual);
    if (a.dim() == 1) call.a = a.unsqueeze(0);
    if (b.dim() == 1) call.b = b.unsqueeze(1);
    if (b.dim() == 1 && up.defined()) call.up = up.unsqueeze(1);
    return call;
  }
};

/// The tensors that a Call reads. These index `kInputs`, which is the only list of them.
enum Input : uint8_t { kA, kB, kUp, kAddend, kResidual, kInputCount };

template <class T>
using PerInput = std::array<T, kInputCount>;

struct InputRole {
  std::string_view role;
  Tensor Call::* tensor;
  const char* ArgumentNames::* name;
  Matrix& (*matrix)(Problem&);  ///< Where a Problem describes it
};

// clang-format off
inline constexpr PerInput<InputRole> kInputs{{
  {"a",        &Call::a,        &ArgumentNames::a,        [](Problem& p) -> Matrix& { return p.a; }},
  {"b",        &Call::b,        &ArgumentNames::b,        [](Problem& p) -> Matrix& { return p.b; }},
  {"up",       &Call::up,       &ArgumentNames::up,       [](Problem& p) -> Matrix& { return p.up; }},
  {"addend",   &Call::addend,   &ArgumentNames::addend,   [](Problem& p) -> Matrix& { return p.epilogue.addend; }},
  {"residual", &Call::residual, &ArgumentNames::residual, [](Problem& p) -> Matrix& { return p.epilogue.residual; }},
}};
// clang-format on

inline PerInput<Tensor> inputs_of(const Call& call) {
  PerInput<Tensor> inputs;
  for (size_t index = 0; index < kInputCount; ++index) inputs[index] = call.*kInputs[index].tensor;
  return inputs;
}

/// Calls `visit(tensor, name)` for each input that `call` has.
template <class Visit>
void for_each_input(const Call& call, const Visit& visit) {
  for (const InputRole& input : kInputs) {
    if ((call.*input.tensor).defined()) visit(call.*input.tensor, call.names.*input.name);
  }
}

/// `beta * c + alpha * (a @ b)` in the dtype of `c`, which is to be overwritten with it.
inline Call update_of(const Tensor& c, const Tensor& a, const Tensor& b, const Scalar& beta,
                      const Scalar& alpha, const CallOptions& options) {
  return {.a = a,
          .b = b,
          .addend = c,
          .beta = beta,
          .alpha = alpha,
          .out_dtype = c.scalar_type(),
          .options = options};
}

/// Where the values of a Call go. The last two are defined only if they are to be kept.
struct Outputs {
  Tensor out;
  Tensor preactivation{};  ///< z, in the inputs' dtype
  Tensor up_product{};     ///< a @ up, in the inputs' dtype
};

struct OutputRole {
  Tensor Outputs::* tensor;
  Matrix& (*matrix)(Problem&);
};

inline constexpr auto kOutputs = std::to_array<OutputRole>({
    {&Outputs::out, [](Problem& p) -> Matrix& { return p.out; }},
    {&Outputs::preactivation, [](Problem& p) -> Matrix& { return p.epilogue.preactivation; }},
    {&Outputs::up_product, [](Problem& p) -> Matrix& { return p.up_product; }},
});

inline Tensor or_undefined(const OptionalTensor& tensor) { return tensor.value_or(Tensor()); }

inline OptionalTensor or_none(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

}  // namespace tcmm::ops
