#pragma once

#include <c10/core/GradMode.h>

#include "kernels/cross_entropy/tiled_rows.h"
#include "ops/call.h"

namespace tcmm::ops {

/// The cross-entropy of `x @ weight.T + bias` for each token. kernels/cross_entropy/rows.h has the
/// formula. A loss's derivatives by its logits are called its slopes.
struct Loss {
  Tensor x;       ///< Tokens x width
  Tensor weight;  ///< Classes x width
  Tensor target;  ///< A class for each token, as int64
  Tensor bias;    ///< Optional
  int64_t ignore_index;
  double label_smoothing;
  std::optional<double> softcap;
  CallOptions options;

  /// fp8 is the only mode for half precision, and it is too coarse for an output head.
  CallOptions product_options() const {
    CallOptions result = options;
    if (at::isReducedFloatingType(x.scalar_type())) result.precision = name_of(Precision::Ieee);
    return result;
  }

  /// Slopes lie between -1 and 1, and are stored times this, so that small ones survive in float16.
  double slope_scale() const { return x.scalar_type() == at::kHalf ? 0x1p15 : 1; }

  /// The elements from one row of logits to the next. Rows start on cache lines, as TMA prefers.
  c10::SymInt pitch() const {
    return (weight.sym_size(0) + cross_entropy::kFactorTerms + 63) / 64 * 64;
  }

  /// Only bfloat16 slopes may be left unscaled: see kernels/cross_entropy/tiled_rows.h.
  bool has_row_factors() const { return x.scalar_type() == at::kBFloat16; }

  /// A float32 column, or undefined if there are none.
  Tensor row_factors(const Tensor& padded_slopes) const;

  /// The most bytes of logits to hold at once. On the CPU, ATen makes several float32 copies.
  int64_t logits_budget() const { return x.is_cpu() ? 50'000'000 : 1'000'000'000; }

  bool needs_gradient() const {
    return c10::GradMode::is_enabled() && (x.requires_grad() || weight.requires_grad() ||
                                           (bias.defined() && bias.requires_grad()));
  }

  Loss of_tokens(int64_t first, int64_t count) const {
    Loss part = *this;
    part.x = x.narrow(0, first, count);
    part.target = target.narrow(0, first, count);
    return part;
  }
};

/// An undefined tensor counts as 1.
Tensor optional_product(const Tensor& left, const Tensor& right);

/// Refuses bad arguments. `x` may have any number of token dimensions, and sizes may be symbolic.
void check_loss(const Loss& loss);

}  // namespace tcmm::ops
