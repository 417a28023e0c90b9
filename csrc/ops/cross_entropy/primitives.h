#pragma once

#include <array>
#include <tuple>

#include "ops/cross_entropy/loss.h"

// The private operators that `linear_cross_entropy` lowers to. library.cpp has the schemas.
namespace tcmm::ops {

/// What `_cross_entropy` returns. It works through the tokens in chunks unless it keeps something.
struct LossForm {
  bool summed = false;
  bool keeps_slopes = false;
  bool keeps_logits = false;
};

/// The float32 losses or their sum, the slopes in rows of `Loss::pitch()` with any factors, and the
/// logits before the soft cap. Each of the last two is empty unless it is kept, and has no
/// gradient.
using LossResult = std::tuple<Tensor, Tensor, Tensor>;

LossResult dispatch_loss(const Loss& loss, const LossForm& form);

/// One for each of x, the weight and the bias.
template <class T>
using PerLossInput = std::array<T, 3>;

/// Calls `_cross_entropy_gradients`, which works in chunks. Returns the losses and the wanted
/// gradients, unrounded. A row of x's is that of its own token's loss. The others are those of
/// `sum(ratios * losses)`, where the optional `ratios` lie between -1 and 1.
std::pair<Tensor, PerLossInput<Tensor>> dispatch_loss_gradients(const Loss& loss,
                                                                const Tensor& ratios,
                                                                PerLossInput<bool> wanted);

/// Adapts a function to the schema of `_cross_entropy`.
template <LossResult (&kFunction)(const Loss&, const LossForm&)>
LossResult with_loss_schema(const Tensor& x, const Tensor& weight, const Tensor& target,
                            const OptionalTensor& bias, bool summed, bool keep_slopes,
                            bool keep_logits, int64_t ignore_index, double label_smoothing,
                            std::optional<double> softcap, OptionalName precision,
                            OptionalName kernel, OptionalFlag batch_invariant) {
  const CallOptions options{precision, kernel, batch_invariant};
  return kFunction(
      {x, weight, target, or_undefined(bias), ignore_index, label_smoothing, softcap, options},
      {summed, keep_slopes, keep_logits});
}

}  // namespace tcmm::ops
