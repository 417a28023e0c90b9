#pragma once

#include <tuple>

#include "ops/call.h"
#include "ops/check/check.h"

namespace tcmm::ops {

/// The arguments of `experts`.
struct ExpertLayer {
  Tensor x;
  Tensor gate_up_weight;
  Tensor down_weight;
  Tensor index;
  Tensor weight;
  std::string_view activation;
  CallOptions options;
};

/// A checked layer, after routing.
struct RoutedExperts : ExpertLayer {
  Tensor offs;
  Tensor rows;

  /// Calls `_expert_gate`. Returns each row's activation, and if `keep` its pre-activations.
  std::tuple<Tensor, Tensor> gate(bool keep) const;

  /// The down product, and each token's weighted sum.
  Tensor finish(const Tensor& activated) const;

  /// The whole layer, recorded for a backward pass.
  Tensor with_history() const;
};

}  // namespace tcmm::ops
