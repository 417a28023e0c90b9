#pragma once

#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <string>

#include "core/error.h"
#include "ops/call.h"

// What the operators that are a torch::autograd::Function share.
namespace tcmm::ops {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Whether a call must be recorded for a backward pass. Refuses a tangent, which would be dropped.
inline bool records_gradients(const char* name, at::TensorList inputs) {
  const auto any = [&](auto test) {
    return std::ranges::any_of(inputs,
                               [&](const Tensor& input) { return input.defined() && test(input); });
  };
  if (any([](const Tensor& input) { return input._fw_grad(/*level=*/0).defined(); }))
    refuse(name, " does not support forward-mode differentiation");
  return c10::GradMode::is_enabled() &&
         any([](const Tensor& input) { return input.requires_grad(); });
}

inline void save_options(AutogradContext& context, const CallOptions& options) {
  context.saved_data["precision"] = std::optional<std::string>(options.precision);
  context.saved_data["kernel"] = std::optional<std::string>(options.kernel);
  context.saved_data["batch_invariant"] = options.batch_invariant;
}

/// Its names belong to `context`.
inline CallOptions saved_options(AutogradContext& context) {
  auto& saved = context.saved_data;
  return {saved["precision"].toOptional<std::string_view>(),
          saved["kernel"].toOptional<std::string_view>(),
          saved["batch_invariant"].toOptional<bool>()};
}

}  // namespace tcmm::ops
