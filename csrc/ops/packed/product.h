#pragma once

#include "ops/packed/weight.h"

namespace tcmm::ops {

/// `activation(x @ weight.T + bias)`, or if `transposed`, which gives x's gradient, the same with
/// `x @ weight`. `x` may have any number of leading dimensions.
struct PackedCall {
  Tensor x;
  PackedTensors weight;
  Tensor bias{};
  OptionalName activation{};
  bool transposed = false;
  CallOptions options{};
};

/// Calls `_packed_product`.
Tensor dispatch_packed(const PackedCall& call);

/// Adapts a function to the schema of `_packed_product`.
template <Tensor (&kFunction)(const PackedCall&)>
Tensor with_packed_schema(const Tensor& x, const Tensor& codes, const Tensor& scales,
                          const OptionalTensor& bias, std::string_view format, int64_t out_features,
                          int64_t in_features, std::optional<int64_t> group_size, int64_t layout,
                          OptionalName activation, bool transposed, OptionalName precision,
                          OptionalName kernel, OptionalFlag batch_invariant) {
  return kFunction({x,
                    {codes, scales, format, out_features, in_features, group_size, layout},
                    or_undefined(bias),
                    activation,
                    transposed,
                    {precision, kernel, batch_invariant}});
}

}  // namespace tcmm::ops
