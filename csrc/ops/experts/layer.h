#pragma once

#include <tuple>

#include "ops/call.h"

namespace tcmm::ops {

/// A checked call of `experts`, after routing.
struct RoutedExperts {
  Tensor x;
  Tensor gate_up_weight;
  Tensor down_weight;
  Tensor weight;
  Tensor offs;
  Tensor rows;
  std::string_view activation;
  CallOptions options;

  /// Calls `_expert_gate`. Returns each row's activation, and if `keep` its pre-activations.
  std::tuple<Tensor, Tensor> gate(bool keep) const;

  /// The down product, and each token's weighted sum.
  Tensor finish(const Tensor& activated) const;

  /// The whole layer, recorded for a backward pass.
  Tensor with_history() const;
};

}  // namespace tcmm::ops
